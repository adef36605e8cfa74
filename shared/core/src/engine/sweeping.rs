//! What a sweep asks of the engine.
