//! The release binary beside its peers and the floor. `benches/run` installs what it needs.

mod audit;
mod business;
mod counts;
mod dashboard;
mod fleet;
mod import;
mod laravel;
mod library;
mod limits;
mod measure;
mod processes;
mod records;
mod ticks;
mod work;

use std::process::ExitCode;

use measure::Table;

type Section = (&'static str, fn(&mut Table));

const SECTIONS: &[Section] = &[
    ("ticks", ticks::run),
    ("laravel", laravel::run),
    ("processes", processes::run),
    ("records", records::run),
    ("audit", audit::run),
    ("business", business::run),
    ("work", work::run),
    ("soak", work::soak),
    ("library", library::run),
    ("import", import::run),
    ("limits", limits::run),
    ("fleet", fleet::run),
    ("scale", fleet::scale),
    ("dashboard", dashboard::run),
];

fn main() -> ExitCode {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if let Some(unknown) = wanted.iter().find(|name| SECTIONS.iter().all(|(known, _)| known != name)) {
        let names: Vec<_> = SECTIONS.iter().map(|(name, _)| *name).collect();
        eprintln!("no section `{unknown}`; there are {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    // Detached processes become our children, so that a measurement can wait for all of them.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).unwrap();
    let mut table = Table::default();
    for (name, run) in
        SECTIONS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        println!("\n## {name}\n");
        run(&mut table);
    }
    println!("\n{} of {} targets missed", table.missed, table.targets);
    ExitCode::from(u8::from(table.missed > 0))
}
