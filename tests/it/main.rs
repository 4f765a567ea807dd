//! The product from outside: the command and the library, with the loaded plugin, real children and real sockets.

mod chat;
mod command;
mod config;
mod connect;
mod docs;
mod gateway;
mod host;
mod import;
mod limits;
mod monitoring;
mod oauth;
mod overlays;
mod pins;
mod projects;
mod released;
mod remote;
mod sandbox;
mod secrets;
mod sharing;
mod sleep;

mod support;
