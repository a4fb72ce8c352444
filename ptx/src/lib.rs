//! Reads, analyses, rewrites, prints and lowers PTX.
