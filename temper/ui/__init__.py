"""`temper ui`: a web page over what the commands compute. It holds no rule and no state of its own."""
