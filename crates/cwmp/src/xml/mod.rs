//! XML as devices write it.
//!
//! A conforming parser must give up at the first bare `&` or `<`, control character or unquoted attribute, and a device
//! that sends one in a host name sends it for ever. So this reader asks only that elements nest and that the document
//! ends. It knows no DTD, and therefore expands no entity that one declares.

mod charset;
mod document;
mod markup;
mod text;
mod writer;

pub(crate) use charset::to_text;
pub(crate) use document::{Document, Element};
pub(crate) use text::is_padding;
pub(crate) use writer::Writer;
