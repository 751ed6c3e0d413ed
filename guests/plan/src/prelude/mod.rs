//! Python that runs before a plan. Its names start with `_plan_`, and it relies on no built-in that a plan is
//! likely to have replaced.
//!
//! `selecting.py` goes through plain values where they are. Otherwise each call would copy the whole value.
//! `awaiting.py` raises a call's failure inside the coroutine that awaits it. If the future itself failed, the
//! interpreter would skip that coroutine's `except` and `finally`.

use monty_types::{MontyObject, MontyType};

pub(crate) const AWAITING: &str = include_str!("awaiting.py");
pub(crate) const SELECTING: &str = include_str!("selecting.py");

pub(crate) fn variables() -> [(String, MontyObject); 2] {
    use MontyType::{Bool, Dict, Float, Int, List, Str};
    let types = |all: &[MontyType]| {
        MontyObject::Tuple(all.iter().cloned().map(MontyObject::Type).collect())
    };
    [
        ("_plan_containers".to_owned(), types(&[Dict, List])),
        ("_plan_json_types".to_owned(), types(&[Bool, Dict, Float, Int, List, Str])),
    ]
}
