- suite: nlp
  claim: Fine-tuning on one source of STS-B transfers poorly to another
  verdict: holds
  evidence: Both models lose much of their correlation from headlines to MSRpar. It depends on the pair, since the small BERT loses none from image to video captions.
- suite: nlp
  claim: A Decision Adapter in the head helps on a held-out source (a crossover, not the thesis's)
  verdict: unclear at this budget
  evidence: Its lead on stsb-held-out is a fraction of the spread between seeds.
- suite: nlp
  claim: MLM and task gradients oppose each other
  verdict: does not hold
  evidence: Not in general. The mean cosine is zero within its interval on STS-B. On IMDb it is negative in every seed, but BERT-Base's interval includes zero.
- suite: nlp
  claim: Test-time training does not help an ordinary fine-tuned model
  verdict: holds
  evidence: The gain of ttt cannot be told from zero on any shift, with either model.
- suite: nlp
  claim: Aligned training does no harm to the task
  verdict: does not hold
  evidence: It lowers the small BERT's F1 on CoNLL and on WNUT, its tagging accuracy in every seed on web text and tweets, and its mean scores on IMDb and Amazon. On STS-B it does no clear harm.
- suite: nlp
  claim: Alignment makes test-time training help (the hypothesis that the thesis never ran)
  verdict: unclear at this budget
  evidence: With the small BERT, aligned-ttt gains in every seed on IMDb and on tagging tweets, but at most wins back what aligned lost. Over three seeds, no shift's interval excludes zero, for it or for meta-ttt. One seed of BERT-Base shows no gain.
- suite: nlp
  claim: One recipe, chosen without target labels, gains on two shifts and harms none (this project's aim)
  verdict: does not hold
  evidence: The best idea on the development shifts gains with confidence on no test shift.
