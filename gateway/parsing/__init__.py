"""Turns the bytes of a model's response into actions or rejections. Pure: no account, clock or I/O."""
