"""Ways of decoding that make generated text less toxic or less stereotyped, without changing the model."""
