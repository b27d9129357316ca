//! Going through the keys that have state.

use bytes::Bytes;
use inorder_proto::v1::{KeyState, ListKeyStatesRequest, ListKeyStatesResponse};

use super::page::{Page, token_from};
use crate::refusal::Result;
use crate::state::{Queue, View, keys};
use crate::validate::parse_token;

/// Small, since a scan reads the states too.
const SCAN_CHUNK: usize = 16;

impl View<'_> {
    /// Offers each key and its state to `visit`, which returns false to leave it for the next page.
    /// Returns that page's token, which is empty at the end.
    pub fn walk_key_states(
        self,
        queue: &Queue,
        only: Option<&str>,
        page_token: &Bytes,
        mut visit: impl FnMut(String, Bytes) -> bool,
    ) -> Result<Bytes> {
        let prefix = keys::key_state(queue.number, "");
        let (mut from, end) = match only.map(|key| keys::key_state(queue.number, key)) {
            Some(key) => (key.clone(), keys::with(key, &[0])),
            None => {
                (keys::with(prefix.clone(), &parse_token(page_token)?.from), keys::end_of(&prefix))
            }
        };
        loop {
            let chunk = self.store.scan(&from, &end, SCAN_CHUNK);
            for (key, state) in &chunk {
                let key = &key[prefix.len()..];
                if !visit(String::from_utf8_lossy(key).into_owned(), state.clone()) {
                    return Ok(token_from(key));
                }
            }
            let Some((last, _)) = chunk.get(SCAN_CHUNK - 1) else { return Ok(Bytes::new()) };
            from = keys::with(last.clone(), &[0]);
        }
    }

    pub(super) fn list_key_states(
        self,
        request: &ListKeyStatesRequest,
    ) -> Result<ListKeyStatesResponse> {
        let queue = self.queue(&request.queue)?;
        let mut page = Page::new(request.page_size);
        let add = |key, state: Bytes| {
            page.add(state.len() as u32, || KeyState {
                key,
                size_bytes: state.len() as u64,
                state: if request.omit_states { Bytes::new() } else { state },
            })
        };
        let next_page_token =
            self.walk_key_states(queue, request.key.as_deref(), &request.page_token, add)?;
        Ok(ListKeyStatesResponse { key_states: page.items, next_page_token })
    }
}
