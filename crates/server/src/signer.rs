//! Tokens that any node can check: two numbers and their signature, in hexadecimal, which every device can return.

use subtle::ConstantTimeEq;

const PAYLOAD_BYTES: usize = 16;
const TOKEN_BYTES: usize = PAYLOAD_BYTES + 12;

pub(crate) struct Signer {
    /// The first signs; all are accepted, so that the cluster key can be rotated.
    keys: Vec<[u8; 32]>,
}

impl Signer {
    pub(crate) fn new(keys: Vec<[u8; 32]>) -> Self {
        Self { keys }
    }

    pub(crate) fn sign(&self, first: u64, second: u64) -> String {
        hex::encode(token(&self.keys[0], (u128::from(first) << 64 | u128::from(second)).to_be_bytes()))
    }

    pub(crate) fn verify(&self, text: &[u8]) -> Option<(u64, u64)> {
        let mut given = [0; TOKEN_BYTES];
        hex::decode_to_slice(text, &mut given).ok()?;
        let payload = *given.first_chunk()?;
        let numbers = u128::from_be_bytes(payload);
        let is_signed = self.keys.iter().any(|key| token(key, payload).ct_eq(&given).into());
        is_signed.then_some(((numbers >> 64) as u64, numbers as u64))
    }
}

fn token(key: &[u8; 32], payload: [u8; PAYLOAD_BYTES]) -> [u8; TOKEN_BYTES] {
    let mut token = [0; TOKEN_BYTES];
    let (head, signature) = token.split_at_mut(PAYLOAD_BYTES);
    head.copy_from_slice(&payload);
    signature.copy_from_slice(&blake3::keyed_hash(key, &payload).as_bytes()[..signature.len()]);
    token
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_token_survives_a_rotation_but_not_the_end_of_its_key() {
        let token = Signer::new(vec![[1; 32]]).sign(7, 9);
        assert_eq!(Signer::new(vec![[2; 32], [1; 32]]).verify(token.as_bytes()), Some((7, 9)));
        assert_eq!(Signer::new(vec![[2; 32]]).verify(token.as_bytes()), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_change_spoils_a_token(first: u64, second: u64, place in 0..2 * TOKEN_BYTES) {
            let signer = Signer::new(vec![[1; 32]]);
            let mut token = signer.sign(first, second).into_bytes();
            prop_assert_eq!(signer.verify(&token), Some((first, second)));
            prop_assert_eq!(signer.verify(&token[..place]), None);
            token[place] = if token[place] == b'0' { b'1' } else { b'0' };
            prop_assert_eq!(signer.verify(&token), None);
        }
    }
}
