//! Mail, through `SCHED_SMTP_URL` or else the local `sendmail`.

use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use lettre::message::header::ContentType;
use lettre::message::{Mailbox, Mailboxes};
use lettre::{Address, SmtpTransport, Transport};

use super::{Message, Subject};
use crate::model::secret::Secret;
use crate::output::{Tail, clean};
use crate::sys::account::Account;
use crate::sys::process::{Exit, Process, ProcessOptions};
use crate::text::one_line;

/// For each step of the exchange, and for all of it.
const STEP_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(30);

pub fn send(message: &Message, recipients: &[&Secret]) -> Result<(), String> {
    let Subject::Ended { record, output, .. } = message.subject else {
        return Err("mail takes only the ends of runs".to_owned());
    };
    let variable = |name| (message.variable)(name).filter(|value| !value.is_empty());
    let from = match variable("SCHED_MAIL_FROM") {
        Some(from) => from.parse().map_err(|_| "SCHED_MAIL_FROM is not a mail address")?,
        None => default_sender(&record.host)?,
    };
    let description = message.job.description.as_deref().map(|text| format!(": {text}")).unwrap_or_default();
    let subject = format!("[sched] {} {} on {}{description}", message.job.id, record.outcome, record.host);
    let subject: String = one_line(&subject).chars().take(300).collect();
    let mut mail = lettre::Message::builder()
        .from(from)
        .subject(subject)
        .message_id(None)
        .header(ContentType::TEXT_PLAIN);
    let mut seen = Vec::new();
    for mailbox in recipients.iter().flat_map(|text| mailboxes(text.reveal())) {
        if !seen.contains(&mailbox.email) {
            seen.push(mailbox.email.clone());
            mail = mail.to(mailbox);
        }
    }
    let body =
        format!("{}\n-- \n{} {} (run {})\n", clean(&output()), message.job.id, record.summary(), record.id);
    let mail = mail.body(body).map_err(|error| error.to_string())?;
    match variable("SCHED_SMTP_URL") {
        Some(url) => by_smtp(&url, mail),
        None => by_sendmail(&mail, variable("PATH")),
    }
}

fn default_sender(host: &str) -> Result<Mailbox, String> {
    let user = Account::current().map_or_else(|| "sched".to_owned(), |account| account.name);
    let address = Address::new(user, host).or_else(|_| Address::new("sched", "localhost"));
    Ok(Mailbox::new(Some("sched".to_owned()), address.map_err(|error| error.to_string())?))
}

/// A bare name is an account on this host.
fn mailboxes(text: &str) -> Vec<Mailbox> {
    let bare = |part: &str| part.parse().or_else(|_| Address::new(part, "localhost")).ok().map(Mailbox::from);
    text.parse::<Mailboxes>()
        .map_or_else(|_| text.split(',').map(str::trim).filter_map(bare).collect(), Vec::from)
}

fn by_smtp(url: &str, mail: lettre::Message) -> Result<(), String> {
    let invalid = "SCHED_SMTP_URL is not like smtps://user:password@host or smtp://host:587?tls=required";
    let transport = SmtpTransport::from_url(url).map_err(|_| invalid)?.timeout(Some(STEP_TIMEOUT)).build();
    let (answer, answered) = mpsc::channel();
    let exchange = move || {
        answer.send(
            crate::sys::signals::with_signals_blocked(|| transport.send(&mail))
                .map(drop)
                .map_err(|error| describe(&error)),
        )
    };
    std::thread::Builder::new().spawn(exchange).map_err(|error| error.to_string())?;
    answered.recv_timeout(TIMEOUT).unwrap_or_else(|_| Err("the mail server did not finish in 30s".to_owned()))
}

/// A server's own words are left out, since they may repeat the login.
fn describe(error: &lettre::transport::smtp::Error) -> String {
    match error.status() {
        Some(code) => format!("the mail server answered {code}"),
        None if error.is_timeout() => "the mail server gave no answer in 10s".to_owned(),
        None if error.is_response() => "the mail server's answer is not SMTP".to_owned(),
        None => one_line(&error.to_string()).into_owned(),
    }
}

fn by_sendmail(mail: &lettre::Message, path: Option<String>) -> Result<(), String> {
    // Cron's PATH lacks the folders in which sendmail usually is.
    let path = format!("{}:/usr/sbin:/usr/lib", path.as_deref().unwrap_or("/usr/bin"));
    let program = crate::sys::find_program("sendmail", &path);
    let mut command = Command::new(program.ok_or("there is no sendmail; install one or set SCHED_SMTP_URL")?);
    command.args(["-i", "--"]).args(mail.envelope().to().iter().map(Address::to_string));
    // A local program expects local line ends.
    let text = String::from_utf8_lossy(&mail.formatted()).replace("\r\n", "\n");
    let options = ProcessOptions { input: text.as_bytes(), ..ProcessOptions::of_helper(TIMEOUT) };
    let mut tail = Tail::default();
    let sendmail = Process::start(command, options);
    match sendmail.and_then(|process| process.run_to_end(None, &mut |bytes| tail.push(bytes))) {
        Ok(end) if end.stopped_by.is_some() => Err("sendmail did not end in 30s".to_owned()),
        Ok(end) if end.exit == Exit::Code(0) => Ok(()),
        Ok(end) => Err(format!("sendmail failed: {} {}", end.exit, one_line(&tail.excerpt()))),
        Err(error) => Err(format!("cannot start sendmail: {error}")),
    }
}
