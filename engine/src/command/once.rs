//! Each call takes effect once, however often it is logged.
//!
//! A session covers the sidecar's retries, and a request id the caller's. A session keeps refusals
//! too, lest a late copy succeed after its caller heard "no"; a request id does not, so that the
//! caller may try again. A Receive that locks nothing leaves no trace, since it will be logged again.

use bytes::Bytes;
use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::{
    Answer, Call, Reply, RequestMemo, SessionMemo, answer, memo, reply,
};
use inorder_proto::{features, v1};
use xxhash_rust::xxh3::xxh3_128;

use super::answer::{grant_of, reply_to};
use super::{Outcome, owed, run};
use crate::hints;
use crate::legacy::{self, Old};
use crate::limits::{REQUEST_WINDOW, SESSION_WINDOW};
use crate::message::lifecycle;
use crate::refusal::{Cause, Result, quoted, refuse, worded};
use crate::state::keys::{self, Clock};
use crate::state::{Change, View, decode, memos};
use crate::time::limit_micros;
use crate::validate::validate;

/// What tells a repeat of a request from another request with its id. Empty if it has no id.
pub fn fingerprint(command: &Command) -> Bytes {
    if command.request_id().is_empty() {
        return Bytes::new();
    }
    let mut encoded = Vec::with_capacity(command.encoded_len());
    match command {
        // A repeat may well wait only for what is left of the first try's time.
        Command::Receive(request) => {
            Command::Receive(v1::ReceiveRequest { wait: None, ..request.clone() })
                .encode(&mut encoded);
        }
        _ => hints::without(command).encode(&mut encoded),
    }
    Bytes::copy_from_slice(&xxh3_128(&encoded).to_be_bytes())
}

fn fingerprint_in(call: &Call, command: &Command) -> Bytes {
    if call.fingerprint.is_empty() { fingerprint(command) } else { call.fingerprint.clone() }
}

fn kind_of(answer: &Bytes) -> answer::Kind {
    decode::<Answer>(&answer[..]).kind.expect("a memo has an answer")
}

/// As an [`Answer`].
fn encoded(answer: &answer::Kind) -> Bytes {
    let mut encoded = Vec::with_capacity(answer.encoded_len());
    answer.encode(&mut encoded);
    encoded.into()
}

fn session_in(live: Option<memo::Kind>) -> Option<SessionMemo> {
    if let memo::Kind::Session(session) = live? { Some(session) } else { None }
}

fn request_in(live: Option<memo::Kind>) -> Option<RequestMemo> {
    if let memo::Kind::Request(request) = live? { Some(request) } else { None }
}

/// The answer to a call that is not new to its session.
fn repeated(call: &Call, last: Option<&SessionMemo>) -> Option<answer::Kind> {
    let last = last.filter(|last| last.sequence >= call.sequence)?;
    if last.sequence == call.sequence {
        return Some(kind_of(&last.answer));
    }
    Some(Outcome::from(reply::Kind::Refusal(refuse(Cause::StaleCall, []))).answer)
}

/// The answer to a request whose id is known.
fn first_answer(request_id: &str, known: RequestMemo, fingerprint: &[u8]) -> Result<answer::Kind> {
    if known.fingerprint == fingerprint {
        return Ok(kind_of(&known.answer));
    }
    Err(refuse(Cause::RequestIdReused, [&quoted(request_id)]))
}

fn is_empty_receive(answer: &answer::Kind) -> bool {
    matches!(answer, answer::Kind::Receive(effects) if effects.grant.is_none())
}

impl View<'_> {
    pub fn expect_requests(self, calls: &[Call]) {
        self.store.expect(&mut calls.iter().filter_map(|call| {
            let id = call.command.as_ref().map(Command::request_id).filter(|id| !id.is_empty())?;
            Some(keys::request(id, self.rights_of(call.caller.as_ref()).mark))
        }));
    }

    /// See [`crate::Engine::admit`].
    pub fn admit(self, call: &Call) -> Result<()> {
        let Some(command) = &call.command else { return Ok(()) };
        self.permit(&self.rights_of(call.caller.as_ref()), command).or_else(|refusal| {
            let last = session_in(self.memo(keys::session(call.session), Clock::Led).live);
            let has_run = last.is_some_and(|last| last.sequence == call.sequence);
            // The right to a message may depend on who sent it.
            let is_too_early = !self.creditors(command).is_empty();
            if has_run || is_too_early { Ok(()) } else { Err(worded(refusal)) }
        })
    }

    pub fn available(self, call: &Call) -> Option<u64> {
        let command = call.command.as_ref()?;
        let Command::Receive(request) = command else { return None };
        validate(call).ok().filter(|()| self.creditors(command).is_empty())?;
        let rights = self.rights_of(call.caller.as_ref());
        self.permit(&rights, command).ok()?;
        let last = session_in(self.memo(keys::session(call.session), Clock::Led).live);
        let mut answer = repeated(call, last.as_ref().filter(|_| call.sequence != 0));
        if answer.is_none()
            && !request.request_id.is_empty()
            && let Some(known) = request_in(
                self.memo(keys::request(&request.request_id, rights.mark), Clock::Led).live,
            )
        {
            answer = Some(
                first_answer(&request.request_id, known, &fingerprint_in(call, command)).ok()?,
            );
        }
        if answer.is_some() { None } else { self.receivable(request, &call.default_consumer) }
    }
}

/// The reply, if replies are wanted. A call with no sequence has no session.
pub fn call(change: &mut Change, call: &Call) -> Option<Reply> {
    let mut place =
        (call.sequence != 0).then(|| change.view().memo(keys::session(call.session), Clock::Led));
    let last = session_in(place.as_mut().and_then(|place| place.live.take()));
    if let Some(answer) = repeated(call, last.as_ref()) {
        let Outcome { answer, deliveries } = again(change, answer);
        return change.wants_replies.then(|| reply_to(&answer, deliveries));
    }
    // The leader logs no call that fails these. Their refusals are mere words, and are not stored.
    let feature = call.command.as_ref().and_then(features::of_command);
    let is_supported = feature.map_or(Ok(()), |it| it.check(change.memory().record.version));
    if let Err(refusal) = validate(call).and(is_supported) {
        return change.wants_replies.then_some(Reply { kind: Some(reply::Kind::Refusal(refusal)) });
    }
    change.rights = change.view().rights_of(call.caller.as_ref());
    let command = call.command.as_ref().expect("validated");
    for queue in change.view().creditors(command) {
        owed::pay_queue(change, &queue);
    }
    let permitted = change.view().permit(&change.rights, command);
    let mut stored = None;
    let result = permitted.and_then(|()| run_once(change, call, last.as_ref(), &mut stored));
    let Outcome { answer, deliveries } =
        result.unwrap_or_else(|refusal| storable(change, reply::Kind::Refusal(refusal).into()));
    let reply = change.wants_replies.then(|| reply_to(&answer, deliveries));
    if let Some(place) = place.filter(|_| !is_empty_receive(&answer)) {
        // Only a Withdraw needs the request id, and only where there are locks to free.
        let request_id =
            grant_of(&answer).and(call.command.as_ref()).map_or("", Command::request_id);
        let session = SessionMemo {
            sequence: call.sequence,
            request_id: request_id.to_owned(),
            answer: stored.unwrap_or_else(|| encoded(&answer)),
        };
        memos::remember(change, place, limit_micros(SESSION_WINDOW), memo::Kind::Session(session));
    }
    reply
}

fn storable(change: &Change, mut outcome: Outcome) -> Outcome {
    if change.view().keeps(Old::PlainAnswers) {
        legacy::as_stored(&mut outcome.answer);
    }
    outcome
}

fn again(change: &Change, answer: answer::Kind) -> Outcome {
    let deliveries = change.wants_replies.then(|| change.view().deliveries_again(&answer));
    Outcome { answer, deliveries: deliveries.unwrap_or_default() }
}

/// If it remembers the answer, it leaves that in `stored` too.
fn run_once(
    change: &mut Change,
    call: &Call,
    last: Option<&SessionMemo>,
    stored: &mut Option<Bytes>,
) -> Result<Outcome> {
    let Some(command) = call.command.as_ref().filter(|command| !command.request_id().is_empty())
    else {
        return run(change, call, last).map(|outcome| storable(change, outcome));
    };
    let (request_id, fingerprint) = (command.request_id(), fingerprint_in(call, command));
    let mut place = change.view().memo(keys::request(request_id, change.rights.mark), Clock::Led);
    let known = request_in(place.live.take());
    let counted = known.as_ref().filter(|_| !change.view().keeps(Old::LastCallWithdraws));
    let other_calls = counted.map_or(0, |known| known.other_calls.saturating_add(1));
    let outcome = match known {
        Some(known) => again(change, first_answer(request_id, known, &fingerprint)?),
        None => run(change, call, last).map(|outcome| storable(change, outcome))?,
    };
    if !is_empty_receive(&outcome.answer) {
        let answer = stored.insert(encoded(&outcome.answer)).clone();
        let request = RequestMemo {
            fingerprint,
            session: call.session,
            sequence: call.sequence,
            answer,
            other_calls,
        };
        memos::remember(change, place, limit_micros(REQUEST_WINDOW), memo::Kind::Request(request));
    }
    Ok(outcome)
}

/// Frees the locks of the call just before this one. An older answer was heard, so its locks stay.
pub(super) fn withdraw_call(change: &mut Change, call: &Call, last: Option<&SessionMemo>) {
    let Some(last) = last.filter(|last| last.sequence + 1 == call.sequence) else { return };
    let answer = kind_of(&last.answer);
    let Some(grant) = grant_of(&answer) else { return };
    let mut place =
        change.view().memo(keys::request(&last.request_id, change.rights.mark), Clock::Led);
    if let Some(mut known) = request_in(place.live.take()) {
        let is_own = match change.view().keeps(Old::LastCallWithdraws) {
            true => (known.session, known.sequence) == (call.session, last.sequence),
            false => grant_of(&kind_of(&known.answer)) == Some(grant),
        };
        if !is_own {
            return;
        }
        // A try that its caller gave up may be logged after the one that it heard.
        if known.other_calls > 0 {
            known.other_calls -= 1;
            return memos::remember(
                change,
                place,
                limit_micros(REQUEST_WINDOW),
                memo::Kind::Request(known),
            );
        }
        // Nothing is left of a withdrawn Receive, so a repeat of it may start afresh.
        if matches!(answer, answer::Kind::Receive(_)) {
            memos::remember(change, place, 0, memo::Kind::Request(known));
        }
    }
    let Some(queue) = change.view().numbered(grant.queue).cloned() else { return };
    for id in &grant.ids {
        if let Some(message) = change.view().granted(&queue, *id, grant.grant) {
            lifecycle::release(change, &queue, message);
        }
    }
}
