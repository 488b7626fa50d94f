//! Pages of lists. A token is a position, so any node can continue a list and nothing is kept between pages.

use crate::error::{Error, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64;

/// A page ends early once it is this large, to stay within the 4 MiB that gRPC clients accept by default.
const MAX_BYTES: usize = 2 << 20;

/// One page's place in a list. `P` is a position in that list.
pub(crate) struct Page<P> {
    pub(crate) size: usize,
    /// `None` on the first page.
    pub(crate) start: Option<P>,
    query: u32,
}

impl<P: Serialize + DeserializeOwned> Page<P> {
    /// `query` is all that selects the list's items; a token is good for that query alone. A page may be ten times
    /// its `usual` size.
    pub(crate) fn new(query: &[&str], size: i32, usual: usize, token: &str) -> Result<Self> {
        let query = xxh3_64(query.join("\0").as_bytes()) as u32;
        let size = match usize::try_from(size) {
            Ok(0) => usual,
            Ok(size) => size.min(10 * usual),
            Err(_) => return Err(Error::invalid("page_size", "it is negative; leave it out for the default")),
        };
        if token.is_empty() {
            return Ok(Self { size, start: None, query });
        }
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
        match postcard::from_bytes::<(u32, P)>(&bytes) {
            Ok((issued_for, start)) if issued_for == query => Ok(Self { size, start: Some(start), query }),
            _ => {
                Err(Error::invalid("page_token", "it is not from this list; change nothing but the size between pages"))
            }
        }
    }

    /// Takes a page of `items`, which come with their positions. Returns it with the next page's token.
    pub(crate) fn fill<T: prost::Message>(
        &self,
        items: impl Iterator<Item = Result<(P, T)>>,
    ) -> Result<(Vec<T>, String)> {
        let (mut taken, mut bytes) = (Vec::new(), 0);
        for item in items {
            let (position, item) = item?;
            bytes += item.encoded_len();
            if taken.len() == self.size || (bytes > MAX_BYTES && !taken.is_empty()) {
                return Ok((taken, self.token(Some(position))));
            }
            taken.push(item);
        }
        Ok((taken, String::new()))
    }

    /// The token of the page that starts at `next`; empty if there is none.
    pub(crate) fn token(&self, next: Option<P>) -> String {
        let bytes = next.and_then(|next| postcard::to_vec(&(self.query, next)).ok());
        BASE64_URL_SAFE_NO_PAD.encode(bytes.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::Page;

    #[test]
    fn a_token_continues_only_its_own_query() {
        let token = Page::<u32>::new(&["a"], 0, 100, "").unwrap().token(Some(7));
        let next = Page::<u32>::new(&["a"], i32::MAX, 100, &token).unwrap();
        assert_eq!((next.start, next.size, next.token(None).as_str()), (Some(7), 1000, ""));
        assert!(Page::<u32>::new(&["b"], 0, 100, &token).is_err());
        assert!(Page::<u32>::new(&["a"], 0, 100, "?").is_err());
        assert!(Page::<u32>::new(&["a"], -1, 100, "").is_err());
    }
}
