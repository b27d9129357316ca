//! The bounds that the client keeps to, so that what it batches is never refused for its size.

use std::fmt::Display;
use std::time::Duration;

pub use inorder_proto::limits::*;

/// An item that is larger by itself travels alone.
const BATCH_BYTES: usize = REQUEST_BYTES_MAX / 2;
/// A request id is remembered for two minutes. Retries end well inside that.
pub const RETRY_WINDOW: Duration = Duration::from_secs(90);

/// The text of `error`, within what the sidecar keeps. The alternate form is the one in which
/// `anyhow` and its like give their causes. Those come last, so a long text loses its middle.
pub fn error_text(error: impl Display) -> String {
    const GAP: &str = " ... ";
    let mut text = format!("{error:#}");
    if text.len() > ERROR_BYTES_MAX {
        let half = (ERROR_BYTES_MAX - GAP.len()) / 2;
        let middle = text.floor_char_boundary(half)..text.ceil_char_boundary(text.len() - half);
        text.replace_range(middle, GAP);
    }
    text
}

/// How many items from the front, of these encoded sizes, go in one request.
pub fn batch_len(sizes: impl Iterator<Item = usize>) -> usize {
    let mut total = 0;
    let fits = |&(index, size): &(usize, usize)| {
        total += size;
        index == 0 || total <= BATCH_BYTES
    };
    sizes.take(REQUEST_ITEMS_MAX).enumerate().take_while(fits).count()
}

#[cfg(test)]
mod tests {
    use std::iter::repeat;

    use super::*;

    #[test]
    fn a_batch_is_bounded_by_count_and_by_size() {
        assert_eq!(batch_len(repeat(1)), REQUEST_ITEMS_MAX);
        assert_eq!(batch_len(repeat(BATCH_BYTES / 4)), 4);
    }

    #[test]
    fn an_oversized_item_travels_alone() {
        assert_eq!(batch_len([BATCH_BYTES + 1, 1].into_iter()), 1);
        assert_eq!(batch_len([1, BATCH_BYTES + 1].into_iter()), 1);
    }

    #[test]
    fn a_long_error_is_cut_between_characters_and_keeps_its_cause() {
        let text = error_text(format!("context {}: cause", "€".repeat(ERROR_BYTES_MAX)));
        assert!(text.len() <= ERROR_BYTES_MAX);
        assert!(text.starts_with("context €") && text.ends_with("€: cause"), "{text}");
    }
}
