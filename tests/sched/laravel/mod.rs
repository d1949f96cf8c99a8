//! A real Laravel application, tests/fixtures/laravel-app. `LARAVEL_PHP` names a PHP with another version of it.

mod differential;
mod listing;
mod locks;
mod moving_in;
mod tasks;

use std::ops::Deref;

use crate::world::{Ran, World, column, minute};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// PHP that waits for the file `go`, or for the test's folder to be removed.
const AWAIT_GO: &str =
    "while (! file_exists('../go') && file_exists('artisan')) { usleep(20000); clearstatcache(); }";

/// A world whose schedule is the application in its folder `shop`.
pub struct Shop(World);

impl Deref for Shop {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Shop {
    pub fn new(tasks: &str) -> Self {
        Self::with_keys(tasks, "")
    }

    /// With these top-level keys in its schedule file.
    pub fn with_keys(tasks: &str, keys: &str) -> Self {
        let world = World::new(&format!("app: shop\nlaravel: shop\n{keys}"));
        let php = std::env::var("LARAVEL_PHP").unwrap_or_else(|_| "/usr/bin/php".to_owned());
        world
            .shell(&format!("cp -r '{FIXTURES}/laravel-app' shop && mkdir bin && ln -s '{php}' bin/php"))
            .ok();
        let path = format!("{}:/usr/bin:/bin", world.path("bin").display());
        let shop = Self(world.set("PATH", &path));
        shop.define(tasks);
        shop
    }

    /// `$AWAIT_GO` in the text stands for that constant.
    pub fn define(&self, tasks: &str) {
        self.write("shop/routes/schedule.php", format!("<?php\n{}", tasks.replace("$AWAIT_GO", AWAIT_GO)));
    }

    pub fn trace(&self) -> Vec<String> {
        self.lines("shop/storage/trace")
    }

    fn await_trace(&self, text: &str) {
        self.await_text("shop/storage/trace", text);
    }

    /// Of `schedule:run`, whether by itself or for `sched`.
    fn boots(&self) -> usize {
        self.lines("shop/storage/boots").len()
    }

    fn names(&self) -> Vec<String> {
        column(&self.json(&["list"]), "name")
    }

    fn artisan(&self, command: &str) -> Ran {
        self.shell(&format!("cd shop && php artisan {command}"))
    }

    fn version(&self) -> u32 {
        let version = self.artisan("--version").ok().out;
        version
            .trim_start_matches(|letter: char| !letter.is_ascii_digit())
            .split('.')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }

    /// A tick of another server, which shares only the application and its cache.
    fn tick_elsewhere(&self, number: u32) -> Ran {
        self.sched(&["run", "--state-dir", "other-state", "--at", &minute(number)])
    }

    /// The outcome of the event's latest record, and its reason.
    fn last(&self, event: &str) -> String {
        let record = self.json(&["history", event]).remove(0);
        format!("{}: {}", record["outcome"].as_str().unwrap(), record["reason"].as_str().unwrap_or_default())
    }
}
