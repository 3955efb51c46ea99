"""Text in, text out: tokens, the preprocessor, declarations and signatures. No devices."""
