//! In place of the connection, in a build without the `cluster` feature.

use std::time::Duration;

use super::{Call, QueueEntry};

pub enum RedisClient {}

impl RedisClient {
    pub fn to(_url: &str) -> Result<Self, String> {
        Err("this sched was built without the `cluster` feature, so it cannot use Redis".to_owned())
    }

    pub fn call(&self, _: Call) -> Result<Vec<u8>, String> {
        match *self {}
    }

    pub fn call_and_replicate(&self, _: Call) -> Result<(Vec<u8>, bool), String> {
        match *self {}
    }

    pub fn info(&self, _key: &str) -> Result<String, String> {
        match *self {}
    }

    pub fn scan(&self, _pattern: &str) -> Result<Vec<String>, String> {
        match *self {}
    }

    pub fn read_queue(&self, _key: &str, _queue: &str, _wait: Duration) -> Result<Vec<QueueEntry>, String> {
        match *self {}
    }
}
