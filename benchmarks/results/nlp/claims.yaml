- suite: nlp
  claim: Fine-tuning on one source of STS-B transfers poorly to another
  verdict: holds
  evidence: The small BERT keeps under half of its correlation on MSRpar. The thesis's BERT-Base falls from 0.86 to 0.59.
- suite: nlp
  claim: A Decision Adapter in the head helps on a held-out source (a crossover, not the thesis's)
  verdict: unclear at this budget
  evidence: Its lead on stsb-held-out is a fraction of the spread between seeds.
- suite: nlp
  claim: MLM and task gradients oppose each other, test-time training does not help, and alignment is harmless
  verdict: not tested
  evidence: No rows are published for these.
