//! Turning flags, an argument, a file or lines of standard input into messages.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use inorder_client::wire_duration;
use inorder_proto::limits::{BODY_BYTES_MAX, REQUEST_BYTES_MAX, REQUEST_ITEMS_MAX};
use inorder_proto::v1::Message;
use inorder_proto::v1::message::Schedule;
use prost::Message as _;

use crate::flags::{self, Property};

/// A batch closes on reaching this, so with its last message it is still within a request's limit.
const FULL_BATCH_BYTES: usize = REQUEST_BYTES_MAX / 2;
const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(clap::Args)]
pub struct Content {
    /// The message's body.
    body: Option<OsString>,
    /// Take one body, byte for byte, from this file; - is standard input.
    #[arg(short, long, conflicts_with = "body")]
    file: Option<PathBuf>,
    /// Messages of one key are delivered in order.
    #[arg(short, long, allow_hyphen_values = true)]
    key: Option<String>,
    /// Set a property; may be repeated.
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = flags::property)]
    property: Vec<Property>,
    /// Store nothing if the queue saw this id within its dedup window. Line N of standard input gets
    /// the id ID:N.
    #[arg(long, value_name = "ID")]
    dedup_id: Option<String>,
    /// Deliver no sooner than this from now, such as 90s or 1h30m.
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    delay: Option<Duration>,
    /// Deliver no sooner than this time, such as 2030-01-02T03:04:05Z.
    #[arg(long, value_name = "TIME", conflicts_with = "delay")]
    at: Option<jiff::Timestamp>,
    /// Dead-letter it if it is still undelivered this long after falling due.
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    ttl: Option<Duration>,
}

impl Content {
    pub fn has_body(&self) -> bool {
        self.body.is_some() || self.file.is_some()
    }

    pub fn body_reads_as_duration(&self) -> bool {
        let body = self.body.as_ref().and_then(|body| body.to_str());
        body.is_some_and(|body| body != "0" && flags::duration(body).is_ok())
    }

    /// The body is empty if none was given.
    pub fn message(&self) -> Result<Message> {
        let body = match (&self.body, &self.file) {
            (Some(body), _) => body.as_bytes().to_vec(),
            (None, Some(path)) => {
                read_body(path).with_context(|| format!("cannot send {}", path.display()))?
            }
            (None, None) => Vec::new(),
        };
        let at = self.at.map(|at| Schedule::DeliverTime(std::time::SystemTime::from(at).into()));
        Ok(Message {
            origin: Default::default(),
            body: body.into(),
            properties: flags::properties(&self.property)?,
            key: self.key.clone().unwrap_or_default(),
            dedup_id: self.dedup_id.clone().unwrap_or_default(),
            schedule: self.delay.map(wire_duration).map(Schedule::Delay).or(at),
            ttl: self.ttl.map(wire_duration),
        })
    }
}

fn read_body(path: &Path) -> Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut body = Vec::new();
    source.take(BODY_BYTES_MAX as u64 + 1).read_to_end(&mut body)?;
    ensure!(body.len() <= BODY_BYTES_MAX, "it is over the limit of 1 MiB for a body");
    Ok(body)
}

pub struct Line {
    pub number: u64,
    pub message: Message,
}

/// Batches of the lines that have already arrived, so that a slow source is not held back and a fast
/// one shares fsyncs. Every line before a bad one is yielded before the error.
pub struct Batches<R> {
    reader: BufReader<R>,
    template: Message,
    lines_read: u64,
    failure: Option<anyhow::Error>,
}

impl<R: Read> Batches<R> {
    pub fn new(source: R, template: Message) -> Self {
        let reader = BufReader::with_capacity(FULL_BATCH_BYTES, source);
        Self { reader, template, lines_read: 0, failure: None }
    }

    /// The next line, without its ending; `None` at the end of the input.
    fn read_line(&mut self) -> Result<Option<Bytes>> {
        const LONGEST: usize = BYTE_ORDER_MARK.len() + BODY_BYTES_MAX + "\r\n".len();
        let mut raw = Vec::new();
        self.lines_read += 1;
        if self.reader.by_ref().take(LONGEST as u64 + 1).read_until(b'\n', &mut raw)? == 0 {
            return Ok(None);
        }
        // Files that were joined end to end have a mark at the start of each.
        let line = raw.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(&raw);
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        ensure!(line.len() <= BODY_BYTES_MAX, "it is over the limit of 1 MiB for a body");
        ensure!(
            str::from_utf8(line).is_ok_and(|text| !text.contains('\0')),
            "it is not UTF-8 text; save it as UTF-8, or send bytes as one body with --file"
        );
        ensure!(
            !line.contains(&b'\r'),
            "it has a carriage return inside it; end lines with LF or CRLF, or send it with --file"
        );
        Ok(Some(Bytes::copy_from_slice(line)))
    }

    fn line(&self, body: Bytes) -> Line {
        let mut message = Message { body, ..self.template.clone() };
        if !message.dedup_id.is_empty() {
            message.dedup_id += &format!(":{}", self.lines_read);
        }
        Line { number: self.lines_read, message }
    }
}

impl<R: Read> Iterator for Batches<R> {
    type Item = Result<Vec<Line>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while self.failure.is_none()
            && batch.len() < REQUEST_ITEMS_MAX
            && bytes < FULL_BATCH_BYTES
            && (batch.is_empty() || self.reader.buffer().contains(&b'\n'))
        {
            match self.read_line() {
                Ok(None) => break,
                Ok(Some(body)) if body.trim_ascii().is_empty() => {}
                Ok(Some(body)) => {
                    let line = self.line(body);
                    bytes += line.message.encoded_len();
                    batch.push(line);
                }
                Err(error) => self.failure = Some(error.context(stopped_at(self.lines_read))),
            }
        }
        if batch.is_empty() { self.failure.take().map(Err) } else { Some(Ok(batch)) }
    }
}

pub fn stopped_at(line: u64) -> String {
    match line {
        1 => "stopped at line 1, with nothing sent".to_owned(),
        _ => format!("stopped at line {line}, with the lines before it sent"),
    }
}
