//! What stands in for MCP servers in a build without the `mcp` feature.

use std::convert::Infallible;
use std::sync::Arc;

use lazaret_core::Size;
use lazaret_kernel::{BackendError, Permit, ToolRules};
use serde_json::{Map, Value};

use super::Server;

const LEFT_OUT: &str = "this program is built without Lazaret's `mcp` feature";

pub(super) struct Link;

impl Link {
    pub(super) fn new(_: &Server, _: Size) -> Self {
        Self
    }

    pub(super) async fn session(&self) -> Result<Arc<Infallible>, String> {
        Err(LEFT_OUT.to_owned())
    }

    pub(super) async fn listing(&self) -> Result<Arc<[Value]>, String> {
        Err(LEFT_OUT.to_owned())
    }

    pub(super) async fn call(
        &self,
        session: Arc<Infallible>,
        _: &Permit,
        _: &ToolRules,
        _: &str,
        _: Map<String, Value>,
    ) -> Result<Value, BackendError> {
        match *session {}
    }

    pub(super) fn stop(&self) {}

    pub(super) fn block_until_stopped(&self) {}
}
