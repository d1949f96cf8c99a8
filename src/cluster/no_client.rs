//! In place of the connection, in a build without the `cluster` feature.

use std::time::Duration;

use super::QueueEntry;

pub enum RedisClient {}

impl RedisClient {
    pub fn to(_url: &str) -> Result<Self, String> {
        Err("this sched was built without the `cluster` feature, so it cannot use Redis".to_owned())
    }

    pub fn call(
        &self,
        _key: &str,
        _operation: &str,
        _arguments: &str,
        _bytes: &[u8],
    ) -> Result<Vec<u8>, String> {
        match *self {}
    }

    pub fn info(&self) -> Result<String, String> {
        match *self {}
    }

    pub fn read_queue(&self, _key: &str, _wait: Option<Duration>) -> Result<Vec<QueueEntry>, String> {
        match *self {}
    }
}
