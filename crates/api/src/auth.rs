//! Who may call the API.

use crate::error::Error;
use std::sync::Arc;
use tonic::service::Interceptor;
use tonic::{Request, Status};

/// Lets through the calls that carry one of the accepted tokens.
#[derive(Clone)]
pub(crate) struct Tokens(Arc<[blake3::Hash]>);

impl Tokens {
    pub(crate) fn new(tokens: &[String]) -> Self {
        Self(tokens.iter().filter(|token| !token.is_empty()).map(|token| blake3::hash(token.as_bytes())).collect())
    }

    /// Hashes compare in constant time, and have one length whatever the tokens' are.
    fn accept(&self, authorization: &str) -> bool {
        let Some((scheme, token)) = authorization.split_once(' ') else { return false };
        scheme.eq_ignore_ascii_case("bearer") && self.0.contains(&blake3::hash(token.trim().as_bytes()))
    }
}

impl Interceptor for Tokens {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let authorization = request.metadata().get("authorization").and_then(|value| value.to_str().ok());
        if authorization.is_some_and(|value| self.accept(value)) { Ok(request) } else { Err(Error::NoToken.into()) }
    }
}

#[cfg(test)]
mod tests {
    use super::Tokens;

    #[test]
    fn only_a_whole_accepted_token_is_let_in() {
        let tokens = Tokens::new(&["old".into(), "new".into(), String::new()]);
        assert!(tokens.accept("Bearer old") && tokens.accept("bearer new"));
        assert!(!["Bearer ne", "Bearer newer", "Bearer ", "Basic new", "new"].iter().any(|value| tokens.accept(value)));
    }
}
