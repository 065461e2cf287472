"""Suite `nlp`: test-time training of BERT by masked language modelling (MLM)."""

__all__: list[str] = []
