"""The decomposition of the design that ridge, PCR and PLS share."""
