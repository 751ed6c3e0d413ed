//! The functions that an expression can call, and the limit on its loops.

use std::sync::{Arc, LazyLock};

use cel::{DeclarationError, Env, RuntimeOptions, extensions};

use crate::arithmetic;

/// Over all the loops of one evaluation.
const MAX_ITERATIONS: u64 = 1_000_000;

pub(crate) fn shared() -> Result<Arc<Env>, String> {
    static SHARED: LazyLock<Result<Arc<Env>, String>> =
        LazyLock::new(|| new().map(Arc::new).map_err(|error| error.to_string()));
    SHARED.clone()
}

/// The extensions for lists and sets are left out. Their loops are neither counted nor interrupted.
fn new() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    env.add_extension(extensions::strings)?;
    env.add_extension(extensions::math)?;
    env.add_extension(arithmetic::extension)?;
    Ok(env)
}
