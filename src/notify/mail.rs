//! Mail, through `SCHED_SMTP_URL` or else the local `sendmail`.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use lettre::address::Envelope;
use lettre::message::header::ContentType;
use lettre::message::{Mailbox, Mailboxes};
use lettre::transport::smtp::{self, extension::ClientId};
use lettre::{Address, SmtpTransport, Transport};
use url::Url;

use super::{Message, Subject, Variables};
use crate::model::notification::MAIL_VARIABLES;
use crate::model::secret::Secret;
use crate::output::{Tail, clean};
use crate::sys::account::Account;
use crate::sys::host_name;
use crate::sys::process::{Exit, Process, ProcessOptions};
use crate::sys::program::Program;
use crate::sys::signals::with_signals_blocked;
use crate::text::one_line;

/// For each step of the exchange, and for all of it.
const STEP_TIMEOUT: Duration = Duration::from_secs(10);
pub const TIMEOUT: Duration = Duration::from_secs(30);

/// The mail of a run's output.
pub(super) fn send(message: &Message, recipients: &[&Secret]) -> Result<(), String> {
    let Subject::Ended { record, output, .. } = message.subject else {
        return Err("mail takes only the ends of runs".to_owned());
    };
    let description = message.job.description.as_deref().map(|text| format!(": {text}")).unwrap_or_default();
    let subject = format!("{} {} on {}{description}", message.job.id, record.outcome, record.host);
    let body =
        format!("{}\n-- \n{} {} (run {})\n", clean(&output()), message.job.id, record.summary(), record.id);
    let recipients = recipients.iter().flat_map(|text| mailboxes(text.reveal()));
    Mailer::new(message.variable).send(recipients, &subject, body)
}

/// A bare name is an account on this host.
pub fn mailboxes(text: &str) -> Vec<Mailbox> {
    let bare = |part: &str| part.parse().or_else(|_| Address::new(part, "localhost")).ok().map(Mailbox::from);
    text.parse::<Mailboxes>()
        .map_or_else(|_| text.split(',').map(str::trim).filter_map(bare).collect(), Vec::from)
}

pub struct Mailer {
    smtp_url: Option<String>,
    sender: Option<String>,
    path: Option<String>,
}

impl Mailer {
    pub fn new(variable: Variables) -> Self {
        let [smtp_url, own_sender, crons_sender, path] =
            MAIL_VARIABLES.map(|name| variable(name).filter(|value| !value.is_empty()));
        // As under cron, a MAILFROM that is no address stops no mail.
        let crons_sender = crons_sender.and_then(|text| Some(mailboxes(&text).pop()?.to_string()));
        Self { smtp_url, sender: own_sender.or(crons_sender), path }
    }

    /// It may hold a password.
    pub fn server(&self) -> &str {
        self.smtp_url.as_deref().unwrap_or("sendmail")
    }

    /// Whether the login would cross the network in clear.
    pub fn warning(&self) -> Option<String> {
        let url = Url::parse(self.smtp_url.as_deref()?).ok()?;
        let host = url.host_str()?.trim_matches(['[', ']']);
        let is_local =
            host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let is_clear = url.scheme() == "smtp" && url.query_pairs().all(|(key, _)| key != "tls");
        let advice = "SCHED_SMTP_URL sends its login in clear; add ?tls=required, or use smtps://";
        (is_clear && url.password().is_some() && !is_local).then(|| advice.to_owned())
    }

    pub fn send(
        &self,
        recipients: impl Iterator<Item = Mailbox>,
        subject: &str,
        body: String,
    ) -> Result<(), String> {
        let from = match &self.sender {
            Some(sender) => mailboxes(sender).pop().ok_or("SCHED_MAIL_FROM is not a mail address")?,
            None => default_sender()?,
        };
        let subject: String = format!("[sched] {}", one_line(subject)).chars().take(300).collect();
        let mut mail = lettre::Message::builder()
            .from(from)
            .subject(subject)
            .message_id(None)
            .header(ContentType::TEXT_PLAIN);
        let mut seen = Vec::new();
        for mailbox in recipients {
            if !seen.contains(&mailbox.email) {
                seen.push(mailbox.email.clone());
                mail = mail.to(mailbox);
            }
        }
        // Cleaning leaves no CR or NUL, which a mail server may refuse or misread.
        let mail = mail.body(clean(body.as_bytes())).map_err(|error| error.to_string())?;
        match &self.smtp_url {
            Some(url) => by_smtp(url, mail),
            None => self.by_sendmail(&mail),
        }
    }

    pub fn can_send(&self) -> bool {
        self.smtp_url.is_some() || self.sendmail().is_some()
    }

    pub fn sendmail(&self) -> Option<PathBuf> {
        // Cron's PATH lacks the folders in which sendmail usually is.
        let path = format!("{}:/usr/sbin:/usr/lib", self.path.as_deref().unwrap_or("/usr/bin"));
        crate::sys::find_program("sendmail", &path)
    }

    fn by_sendmail(&self, mail: &lettre::Message) -> Result<(), String> {
        let mut command =
            Program::new(self.sendmail().ok_or("there is no sendmail; install one or set SCHED_SMTP_URL")?);
        command.args(["-i"]);
        if let Some(sender) = mail.envelope().from().filter(|_| self.sender.is_some()) {
            command.args(["-f", sender.as_ref()]);
        }
        command.args(["--"]).args(mail.envelope().to().iter().map(Address::to_string));
        // A local program expects local line ends.
        let text = String::from_utf8_lossy(&mail.formatted()).replace("\r\n", "\n");
        let options = ProcessOptions { input: text.as_bytes(), ..ProcessOptions::of_helper(TIMEOUT) };
        let mut tail = Tail::default();
        let sendmail = Process::start(&command, options);
        match sendmail.and_then(|process| process.run_to_end(None, &mut |bytes| tail.push(bytes))) {
            Ok(end) if end.stopped_by.is_some() => Err("sendmail did not end in 30s".to_owned()),
            Ok(end) if end.exit == Exit::Code(0) => Ok(()),
            Ok(end) => Err(format!("sendmail failed: {} {}", end.exit, one_line(&tail.excerpt()))),
            Err(error) => Err(format!("cannot start sendmail: {error}")),
        }
    }
}

fn default_sender() -> Result<Mailbox, String> {
    let user = Account::current().map_or_else(|| "sched".to_owned(), |account| account.name);
    let address = Address::new(user, host_name()).or_else(|_| Address::new("sched", "localhost"));
    Ok(Mailbox::new(Some("sched".to_owned()), address.map_err(|error| error.to_string())?))
}

fn by_smtp(url: &str, mail: lettre::Message) -> Result<(), String> {
    let invalid = "SCHED_SMTP_URL is not like smtps://user:password@host or smtp://host:587?tls=required";
    let mut transport = SmtpTransport::from_url(url).map_err(|_| invalid)?.timeout(Some(STEP_TIMEOUT));
    // The URL's path, if it has one, is the name to greet with.
    if Url::parse(url).is_ok_and(|url| url.path().len() <= 1) {
        transport = transport.hello_name(ClientId::Domain(host_name().to_owned()));
    }
    let (answer, answered) = mpsc::channel();
    let exchange = move || answer.send(with_signals_blocked(|| send_to_each(&transport.build(), &mail)));
    std::thread::Builder::new().spawn(exchange).map_err(|error| error.to_string())?;
    answered.recv_timeout(TIMEOUT).unwrap_or_else(|_| Err("the mail server did not finish in 30s".to_owned()))
}

/// `lettre` gives up at the first recipient that is refused, so then each gets a mail alone.
fn send_to_each(transport: &SmtpTransport, mail: &lettre::Message) -> Result<(), String> {
    let (envelope, bytes) = (mail.envelope(), mail.formatted());
    let Err(error) = transport.send_raw(envelope, &bytes) else { return Ok(()) };
    // Repeating a login that was refused may lock the account.
    let is_about_session = |code| matches!(u16::from(code), 421 | 454 | 530 | 534 | 535 | 538);
    if envelope.to().len() == 1 || error.status().is_none_or(is_about_session) {
        return Err(describe(&error));
    }
    let refusal = |recipient: &Address| {
        let alone = Envelope::new(envelope.from().cloned(), vec![recipient.clone()]).ok()?;
        Some(format!("{} for {recipient}", describe(&transport.send_raw(&alone, &bytes).err()?)))
    };
    let refusals: Vec<String> = envelope.to().iter().filter_map(refusal).collect();
    if refusals.is_empty() { Ok(()) } else { Err(refusals.join("; ")) }
}

/// A server's own words are left out, since they may repeat the login.
fn describe(error: &smtp::Error) -> String {
    match error.status() {
        Some(code) => format!("the mail server answered {code}"),
        None if error.is_timeout() => "the mail server gave no answer in 10s".to_owned(),
        None if error.is_response() => "the mail server's answer is not SMTP".to_owned(),
        None => one_line(&error.to_string()).into_owned(),
    }
}
