//! A few bytes that are stored in hexadecimal, and take a tenth of that string's memory.

use std::str::FromStr;

use clinlab_runs::Digest;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct HexBytes<const N: usize>(pub [u8; N]);

/// The same as [`Digest::short`].
pub(super) type ShortDigest = HexBytes<6>;

impl ShortDigest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Digest::bytes_of_parts([bytes]).as_chunks().0[0])
    }
}

impl<const N: usize> FromStr for HexBytes<N> {
    type Err = hex::FromHexError;

    fn from_str(digits: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; N];
        hex::decode_to_slice(digits, &mut bytes).map(|()| Self(bytes))
    }
}

impl<const N: usize> Serialize for HexBytes<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(self.0))
    }
}

impl<'de, const N: usize> Deserialize<'de> for HexBytes<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
