//! Strict stand-ins for the services that Tidemark talks to.
