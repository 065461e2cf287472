- suite: nlp
  claim: Fine-tuning on one source of STS-B transfers poorly to another
  verdict: holds
  evidence: The small BERT keeps under half of its correlation on MSRpar. The thesis's BERT-Base falls from 0.86 to 0.59.
- suite: nlp
  claim: A Decision Adapter in the head helps on a held-out source (a crossover, not the thesis's)
  verdict: unclear at this budget
  evidence: Its lead on stsb-held-out is a fraction of the spread between seeds.
- suite: nlp
  claim: MLM and task gradients oppose each other
  verdict: does not hold
  evidence: For the fine-tuned small BERT on stsb-news-grid, their mean cosine is zero within its interval.
- suite: nlp
  claim: Test-time training does not help an ordinary fine-tuned model
  verdict: holds
  evidence: In the same runs, no seed of ttt gains on MSRpar.
- suite: nlp
  claim: Aligned training does no harm to the task
  verdict: holds
  evidence: In the same runs, aligned scores as finetune does on both splits, within the spread between seeds.
- suite: nlp
  claim: Alignment makes test-time training help (the hypothesis that the thesis never ran)
  verdict: unclear at this budget
  evidence: It turns the mean cosine positive, but the gain of aligned-ttt on MSRpar cannot be told from zero. meta-ttt loses a little.
