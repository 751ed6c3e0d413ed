//! JSON encoding, for tapes, of the values that cross a sandbox's boundary.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, json};
use wasmtime::component::Resource;

pub(crate) trait Wire: Sized {
    fn to_json(&self) -> Value;
    fn from_json(value: &Value) -> Option<Self>;
}

/// Bytes that serialise as Base64.
pub struct Bytes(pub Vec<u8>);

/// Implements [`Wire`] for types that serde can serialise and deserialise.
macro_rules! as_record {
    ($($record:ty),*) => {$(
        impl $crate::store::Wire for $record {
            fn to_json(&self) -> serde_json::Value {
                serde_json::json!(self)
            }

            fn from_json(value: &serde_json::Value) -> Option<Self> {
                serde::Deserialize::deserialize(value).ok()
            }
        }
    )*};
}
pub(crate) use as_record;
as_record!((), bool, u32, u64, String);

macro_rules! as_tuple {
    ($(($($member:ident $index:tt),*))*) => {$(
        impl<$($member: Wire),*> Wire for ($($member,)*) {
            fn to_json(&self) -> Value {
                json!([$(self.$index.to_json()),*])
            }

            fn from_json(value: &Value) -> Option<Self> {
                Some(($($member::from_json(value.get($index)?)?,)*))
            }
        }
    )*};
}
as_tuple!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

impl Wire for Vec<u8> {
    fn to_json(&self) -> Value {
        BASE64_STANDARD.encode(self).into()
    }

    fn from_json(value: &Value) -> Option<Self> {
        BASE64_STANDARD.decode(value.as_str()?).ok()
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn to_json(&self) -> Value {
        self.iter().map(T::to_json).collect()
    }

    fn from_json(value: &Value) -> Option<Self> {
        value.as_array()?.iter().map(T::from_json).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn to_json(&self) -> Value {
        self.iter().map(T::to_json).collect()
    }

    fn from_json(value: &Value) -> Option<Self> {
        Some(Vec::<T>::from_json(value)?.pop())
    }
}

impl<T: Wire, E: Wire> Wire for Result<T, E> {
    fn to_json(&self) -> Value {
        match self {
            Ok(value) => json!({"ok": value.to_json()}),
            Err(error) => json!({"error": error.to_json()}),
        }
    }

    fn from_json(value: &Value) -> Option<Self> {
        match value.get("ok") {
            Some(value) => T::from_json(value).map(Ok),
            None => E::from_json(value.get("error")?).map(Err),
        }
    }
}

impl<T: 'static> Wire for Resource<T> {
    fn to_json(&self) -> Value {
        self.rep().into()
    }

    fn from_json(value: &Value) -> Option<Self> {
        u32::from_json(value).map(Self::new_own)
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map(Self)
            .map_err(de::Error::custom)
    }
}
