//! The replicated state: its commands and how they apply
