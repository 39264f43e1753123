"""Of flash-attention's layers, only the rotary embedding."""
