//! The `sched` command.

fn main() -> std::process::ExitCode {
    sched::cli::main()
}
