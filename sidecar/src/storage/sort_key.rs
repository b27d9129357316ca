//! A key as the cache holds it.

use inorder_engine::Key;

const HEAD_BYTES: usize = 24;

/// Sorts as its bytes do, but mostly by comparing three numbers, which needs no call to `memcmp`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey {
    /// Padded with zeros, so the length must break ties.
    head: (u64, u64, u64),
    head_len: usize,
    tail: Option<Box<[u8]>>,
}

/// The eight bytes from `at` on, padded with zeros.
fn word(key: &[u8], at: usize) -> u64 {
    let rest = key.get(at..).unwrap_or_default();
    match (rest.first_chunk(), key.last_chunk()) {
        (Some(whole), _) => u64::from_be_bytes(*whole),
        (None, Some(last)) => u64::from_be_bytes(*last).unbounded_shl(64 - 8 * rest.len() as u32),
        (None, None) => rest.iter().rfold(0, |word, byte| word >> 8 | u64::from(*byte) << 56),
    }
}

impl SortKey {
    /// Its first byte.
    pub fn tag(&self) -> usize {
        (self.head.0 >> 56) as usize
    }

    pub fn len(&self) -> usize {
        self.head_len + self.tail.as_ref().map_or(0, |tail| tail.len())
    }

    pub fn new(key: &[u8]) -> Self {
        let (start, tail) = key.split_at(key.len().min(HEAD_BYTES));
        Self {
            head: (word(start, 0), word(start, 8), word(start, 16)),
            head_len: start.len(),
            tail: (!tail.is_empty()).then(|| tail.into()),
        }
    }

    pub fn key(&self) -> Key {
        let head = <[u64; 3]>::from(self.head).map(u64::to_be_bytes);
        let head = head.as_flattened().try_into().expect("three words");
        let mut key = Key::from_buf_and_len(head, self.head_len);
        self.tail.iter().for_each(|tail| key.extend_from_slice(tail));
        key
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_their_bytes_and_their_order() {
        let ending_in = |last| (0..30).map(move |zeros| [vec![0; zeros], vec![last]].concat());
        let keys: Vec<_> = [0, 1, 0xFF].into_iter().flat_map(ending_in).collect();
        for a in &keys {
            assert_eq!(SortKey::new(a).key()[..], a[..]);
            for b in &keys {
                assert_eq!(SortKey::new(a).cmp(&SortKey::new(b)), a.cmp(b), "{a:?} {b:?}");
            }
        }
    }
}
