//! A program whose events are functions. It reads their keys from the file `keys`, as `EVENT KEY VALUE` lines.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use sched::{Event, Schedule};

fn trace(line: String) -> std::io::Result<()> {
    File::options().append(true).create(true).open("trace")?.write_all(format!("{line}\n").as_bytes())
}

fn main() {
    // As a real program may, it prints and reads a relative path before it hands over.
    let keys = fs::read_to_string("keys").expect("the file `keys`");
    if Path::new("banner").exists() {
        print!("starting");
        std::io::stdout().flush().expect("a banner");
    }
    let configure = |name: &str, event: &mut Event| {
        event.cron("0 0 30 2 *");
        for line in
            keys.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.split_once(' '))
        {
            event.set(line.0, [line.1]);
        }
    };
    let mut schedule = Schedule::new("shop");
    let export = schedule.call("export", |call| {
        let (region, note) =
            (call.param("region").unwrap_or_default(), call.param("note").unwrap_or_default());
        println!("exporting {region}");
        Ok(trace(format!("{} {} {region} {note:?} {:?}", call.event, call.slot.format("%R"), call.shard))?)
    });
    configure("export", export.param_of("region", ["eu", "us"]).param("note", ""));
    configure(
        "errs",
        schedule.call("errs", |call| Err(format!("no disk in attempt {}", call.attempt).into())),
    );
    configure("panics", schedule.call("panics", |_| panic!("out of ink")));
    let waits = schedule.call("waits", |_| {
        trace("waiting".to_owned())?;
        while !Path::new("go").exists() && Path::new("keys").exists() {
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    });
    configure("waits", waits);
    configure("shell", schedule.exec("shell", "echo shell >> trace"));
    schedule.main()
}
