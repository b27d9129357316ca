//! The registry of every stored key. A tag is never reused, and a layout never changes.
//!
//! Numbers are big-endian, so keys sort as they do. A queue's number takes six bytes, which keeps
//! the keys of the hot path inline. An index key has no value, and ends with a message's id or a group's name.

use inorder_proto::v1::State;

use crate::Key;

#[derive(Clone, Copy)]
enum Tag {
    Engine = 1,
    Definitions = 2,
    Queue = 3,
    Tally = 4,
    Message = 5,
    Body = 6,
    Part = 7,
    Line = 8,
    KeyState = 9,
    Ready = 10,
    Timeline = 11,
    ByState = 12,
    ByKey = 13,
    Listener = 14,
    Session = 15,
    Request = 16,
    Dedup = 17,
    TopicDedup = 18,
    Forget = 19,
    Holder = 20,
    Held = 21,
    Withdrawn = 22,
    Group = 23,
    Turn = 24,
    Term = 25,
    Original = 26,
    Schedule = 27,
    Child = 28,
    OpenChild = 29,
    Debt = 30,
}

/// A queue's indexes by time. Each kind of timer has its own, so that none can crowd out another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeline {
    /// When a lock expires.
    Lock = 0,
    /// When a backoff, `delay` step or `waitFor` step ends.
    Wake = 1,
    /// When a scheduled message falls due.
    Schedule = 2,
    /// When a ttl passes.
    Ttl = 3,
    /// When an instance finished.
    History = 4,
    /// When an unfinished message joined the back. It fires nothing.
    Age = 5,
    /// By the wall clock: what would be on `Schedule` or `Wake`, were its time not a time of day.
    TimeOfDay = 6,
    /// When a group's rate needs another look.
    Group = 7,
    /// Instances that are gone, and whose list of children is still to be deleted. Each entry holds the
    /// id to go on from.
    Children = 8,
}

impl Timeline {
    pub const TIMERS: [Self; 5] =
        [Self::Lock, Self::Wake, Self::Schedule, Self::Ttl, Self::History];
    pub const ALL: [Self; 9] = [
        Self::Lock,
        Self::Wake,
        Self::Schedule,
        Self::Ttl,
        Self::History,
        Self::Age,
        Self::TimeOfDay,
        Self::Group,
        Self::Children,
    ];
}

/// The clock that a memo expires by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    Engine = 0,
    /// Stands still while there is no leader.
    Led = 1,
}

fn tagged(tag: Tag, rest: &[u8]) -> Key {
    with(Key::from_slice(&[tag as u8]), rest)
}

fn of_queue(tag: Tag, queue: u64) -> Key {
    let mut bytes = queue.to_be_bytes();
    bytes[1] = tag as u8;
    Key::from_slice(&bytes[1..])
}

/// Put together in a register. Bytes that are stored in pieces are slow to load as a word.
fn of_queue_and(tag: Tag, queue: u64, byte: u8) -> Key {
    Key::from_slice(&((tag as u64) << 56 | queue << 8 | u64::from(byte)).to_be_bytes())
}

fn of_message(tag: Tag, queue: u64, id: u64) -> Key {
    let mut bytes = [0; 24];
    let number = u128::from((tag as u64) << 48 | queue) << 64 | u128::from(id);
    bytes[..16].copy_from_slice(&(number << 8).to_be_bytes());
    Key::from_buf_and_len(bytes, 15)
}

#[inline]
pub fn with(mut key: Key, rest: &[u8]) -> Key {
    key.extend_from_slice(rest);
    key
}

/// An entry of the index at `prefix`, which is sorted by `rank`: a position or a time.
pub fn entry(prefix: Key, rank: u64, id: u64) -> Key {
    let words = [rank, id].map(u64::to_be_bytes);
    match prefix[..].try_into() {
        Ok(word) => Key::from_slice([word, words[0], words[1]].as_flattened()),
        Err(_) => with(prefix, words.as_flattened()),
    }
}

/// The same for a group.
pub fn group_entry(prefix: Key, rank: u64, group: &str) -> Key {
    with(with(prefix, &rank.to_be_bytes()), group.as_bytes())
}

/// Ids below this leave their first byte for a mark that begins no text.
pub const LONE_ID_END: u64 = 1 << 56;

/// The same for a group that is named by its only message.
pub fn lone_entry(prefix: Key, rank: u64, id: u64) -> Key {
    entry(prefix, rank, id | !(LONE_ID_END - 1))
}

pub fn lone_in(prefix: &[u8], key: &[u8]) -> Option<u64> {
    split_entry(prefix, key).1.strip_prefix(&[0xFF]).map(number)
}

/// The rank of an entry of the index at `prefix`, and what it names.
pub fn split_entry<'k>(prefix: &[u8], key: &'k [u8]) -> (u64, &'k [u8]) {
    let (rank, named) = key[prefix.len()..].split_at(8);
    (number(rank), named)
}

pub fn group_in<'k>(prefix: &[u8], key: &'k [u8]) -> &'k str {
    str::from_utf8(split_entry(prefix, key).1).expect("a group's name is text")
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

pub fn id_in(key: &[u8]) -> u64 {
    number(&key[key.len() - 8..])
}

pub fn rank_in(key: &[u8]) -> u64 {
    id_in(&key[..key.len() - 8])
}

pub fn queue_in(key: &[u8]) -> u64 {
    number(&key[1..7])
}

/// The first key after all that start with `prefix`.
pub fn end_of(prefix: &[u8]) -> Key {
    let last = prefix.iter().rposition(|byte| *byte != 0xFF).expect("no tag is 0xFF");
    let mut end = Key::from_slice(&prefix[..=last]);
    end[last] += 1;
    end
}

/// Holds the `EngineRecord`.
pub fn engine() -> Key {
    tagged(Tag::Engine, &[])
}

/// Holds the `Definitions` last applied.
pub fn definitions() -> Key {
    tagged(Tag::Definitions, &[])
}

pub fn queues() -> Key {
    tagged(Tag::Queue, &[])
}

/// Holds a `QueueRecord`.
pub fn queue(queue: u64) -> Key {
    of_queue(Tag::Queue, queue)
}

/// Holds a `Tally`.
pub fn tally(queue: u64) -> Key {
    of_queue(Tag::Tally, queue)
}

pub fn messages(queue: u64) -> Key {
    of_queue(Tag::Message, queue)
}

/// Holds a `MessageRecord`.
pub fn message(queue: u64, id: u64) -> Key {
    of_message(Tag::Message, queue, id)
}

/// Holds the `Message`.
pub fn body(queue: u64, id: u64) -> Key {
    of_message(Tag::Body, queue, id)
}

/// Holds a `PartRecord`.
pub fn part(queue: u64, id: u64, index: u32) -> Key {
    with(of_message(Tag::Part, queue, id), &index.to_be_bytes())
}

/// Holds a `LineRecord`.
pub fn line(queue: u64, key: &str) -> Key {
    with(of_queue(Tag::Line, queue), key.as_bytes())
}

/// Holds a key's state, as it was given.
pub fn key_state(queue: u64, key: &str) -> Key {
    with(of_queue(Tag::KeyState, queue), key.as_bytes())
}

/// Ready messages of every step. For scans only, since it is a prefix of the next three.
pub fn all_ready(queue: u64) -> Key {
    of_queue(Tag::Ready, queue)
}

/// Ready messages that have no group, by position. Outside workflows the step is empty.
pub fn ready(queue: u64, step: &str) -> Key {
    with(of_queue_and(Tag::Ready, queue, step.len() as u8), step.as_bytes())
}

/// Ready suspects, by when they became ready. No step's length is 0xFF.
pub fn suspects(queue: u64, step: &str) -> Key {
    with(with(all_ready(queue), &[0xFF, step.len() as u8]), step.as_bytes())
}

/// A group's ready messages, by priority and then position. No step's length is 0xFE.
pub fn lane(queue: u64, step: &str, group: &str) -> Key {
    let of_step = with(with(all_ready(queue), &[0xFE, step.len() as u8]), step.as_bytes());
    with(with(of_step, &(group.len() as u16).to_be_bytes()), group.as_bytes())
}

/// Holds a `GroupRecord`.
pub fn group(queue: u64, group: &str) -> Key {
    with(of_queue(Tag::Group, queue), group.as_bytes())
}

/// The groups that have messages ready at a step and may go on, by turn.
pub fn turns(queue: u64, step: &str) -> Key {
    with(of_queue_and(Tag::Turn, queue, step.len() as u8), step.as_bytes())
}

/// The messages that have a term, by id alone, as in [`messages`].
pub fn term(queue: u64, term: u64) -> Key {
    with(of_queue(Tag::Term, queue), &term.to_be_bytes())
}

/// Holds a corrected `Message` as it was sent.
pub fn original(queue: u64, id: u64) -> Key {
    of_message(Tag::Original, queue, id)
}

pub fn children(queue: u64, parent: u64) -> Key {
    of_message(Tag::Child, queue, parent)
}

/// Holds a `Child`.
pub fn child(queue: u64, parent: u64, id: u64) -> Key {
    with(children(queue, parent), &id.to_be_bytes())
}

/// The children that have not ended: the blocked ones at rank 0, and the rest at 1.
pub fn open_children(parent: u64) -> Key {
    tagged(Tag::OpenChild, &parent.to_be_bytes())
}

/// Holds a `ScheduleRecord`.
pub fn schedule(name: &str) -> Key {
    tagged(Tag::Schedule, name.as_bytes())
}

pub fn debts() -> Key {
    tagged(Tag::Debt, &[])
}

/// Holds a `Debt`.
pub fn debt(last_id: u64) -> Key {
    with(debts(), &last_id.to_be_bytes())
}

/// Locks that may be held for long, by when they were granted.
pub fn held(queue: u64) -> Key {
    of_queue(Tag::Held, queue)
}

pub fn holders() -> Key {
    tagged(Tag::Holder, &[])
}

/// Holds a `HolderRecord`.
pub fn holder(holder: u64) -> Key {
    with(holders(), &holder.to_be_bytes())
}

pub fn timeline(queue: u64, timeline: Timeline) -> Key {
    of_queue_and(Tag::Timeline, queue, timeline as u8)
}

/// By position: messages that are neither ready, waiting, nor at the head of a run.
pub fn by_state(queue: u64, state: State) -> Key {
    with(of_queue(Tag::ByState, queue), &[state as u8])
}

/// By position: a key's messages that are outside its line.
pub fn by_key(queue: u64, key: &str, state: State) -> Key {
    let length = with(of_queue(Tag::ByKey, queue), &(key.len() as u16).to_be_bytes());
    with(with(length, key.as_bytes()), &[state as u8])
}

/// Holds a `ListenerRecord`. A topic has 16 bytes.
pub fn listener(queue: u64, topic: &[u8], id: u64) -> Key {
    with(with(of_queue(Tag::Listener, queue), topic), &id.to_be_bytes())
}

/// Holds a `Memo`, as do the next four.
pub fn session(session: u64) -> Key {
    tagged(Tag::Session, &session.to_be_bytes())
}

pub fn request(request_id: &str, account: u64) -> Key {
    let key = tagged(Tag::Request, request_id.as_bytes());
    // No text has this byte, so no id of one account is another's.
    if account == 0 { key } else { with(with(key, &[0xFF]), &account.to_be_bytes()) }
}

pub fn dedup(queue: u64, dedup_id: &str) -> Key {
    with(of_queue(Tag::Dedup, queue), dedup_id.as_bytes())
}

pub fn topic_dedup(queue: u64, topic: &[u8], dedup_id: &str) -> Key {
    with(with(of_queue(Tag::TopicDedup, queue), topic), dedup_id.as_bytes())
}

/// A message that was cancelled while its dedup id was remembered.
pub fn withdrawn(queue: u64, id: u64) -> Key {
    of_message(Tag::Withdrawn, queue, id)
}

/// Memos by the time at which to look at them again.
pub fn forgets(clock: Clock) -> Key {
    tagged(Tag::Forget, &[clock as u8])
}

pub fn forget(clock: Clock, time_micros: u64, memo: &[u8]) -> Key {
    with(with(forgets(clock), &time_micros.to_be_bytes()), memo)
}

/// The time and the memo's key.
pub fn split_forget(key: &[u8]) -> (u64, &[u8]) {
    (number(&key[2..10]), &key[10..])
}
