#![cfg_attr(fuzzing, no_main)]

tidemark_fuzz::target!(lines);
