//! The tailkeeper operator.
