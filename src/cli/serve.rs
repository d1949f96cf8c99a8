//! `sched serve`, and the same for `work --listen`.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::{GlobalOptions, text_variable};
use super::output::{self, print_line, warn};
use super::reporter::Reporter;
use crate::model::secret::Secret;
use crate::run::{Background, Purpose, Supervisor};
use crate::scheduler::daemon::{OnError, WatchedSchedule};
use crate::sys::init;
use crate::web::{Auth, Site, random_secret};

#[derive(clap::Args)]
pub struct Arguments {
    /// HOST:PORT, or a port on loopback
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8470", value_parser = address)]
    listen: SocketAddr,
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let on_loopback =
        text.trim_start_matches(':').parse().ok().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    let named = || text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
    on_loopback.or_else(named).ok_or_else(|| "write it like 127.0.0.1:8470".to_owned())
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    if init::is_init() {
        return Ok(CommandStatus::Status(init::run_as_parent(&[], &[])?));
    }
    let generators = options.generators(Purpose::Health, None);
    let watched =
        Arc::new(WatchedSchedule::new(options.lasting_sources()?, generators, OnError::TakeWhatIsValid));
    output::schedule_errors(&watched.current());
    // What it triggers outlives it, as with `sched trigger`.
    let supervisor = options.supervisor(Background::Detached, Reporter::default())?;
    print_line(start(options, arguments.listen, &watched, &supervisor)?)?;
    while !supervisor.closing.sleep_unless_requested(Duration::from_millis(250)) {
        watched.refresh(false);
    }
    supervisor.join();
    Ok(CommandStatus::Fine)
}

/// Starts answering, and returns the line that tells people where.
pub fn start(
    options: &GlobalOptions,
    address: SocketAddr,
    watched: &Arc<WatchedSchedule>,
    supervisor: &Arc<Supervisor>,
) -> Result<String, CommandError> {
    let project = options.project_of(Arc::default())?;
    project.state.check_format()?;
    let given = |name| Some(text_variable(name)?.trim().to_owned()).filter(|token| !token.is_empty());
    let token = match given("SCHED_TOKEN") {
        Some(token) => token,
        None => project.state.token(&random_secret()?)?,
    };
    let read_token = given("SCHED_READ_TOKEN");
    if read_token.as_ref() == Some(&token) {
        return Err(CommandError::Usage(
            "SCHED_READ_TOKEN must differ from the token that may change things".to_owned(),
        ));
    }
    let listener = TcpListener::bind(address)
        .map_err(|error| CommandError::Other(format!("cannot listen on {address}: {error}")))?;
    let mut address = listener.local_addr()?;
    if !address.ip().is_loopback() {
        warn(format_args!("other hosts can reach {address}, and it has no TLS; put a proxy in front"));
    }
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let auth = Auth::new(Secret::new(token), read_token.map(Secret::new), address.port())?;
    let line = format!(
        "This link signs you in to the dashboard, once and within 15 minutes: http://{address}{}",
        auth.link()
    );
    Site::new(watched.clone(), project, supervisor.clone(), auth, options.typed.clone()).serve(listener)?;
    Ok(line)
}
