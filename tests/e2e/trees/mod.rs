//! Children, tools and folders.

mod accounts;
mod as_tool;
mod background;
mod bad_config;
mod bounds;
mod branches;
mod endpoints;
mod examples;
mod files;
mod from_guests;
mod mcp_http;
mod mcp_stdio;
mod prompt_loop;
pub mod puppet;
mod races;
mod seeing;
mod spawn;
mod spend;
mod tools;
mod writes;
