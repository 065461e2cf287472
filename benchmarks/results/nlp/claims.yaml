# benchmarks/publish.py computes verdict, evidence, seeds_needed and figures from the rows.
# docs/compare.md describes the other keys.

- suite: nlp
  claim: Fine-tuning on STS-B's headlines transfers poorly to MSRpar
  contrasts:
  - rows:
      experiment: [stsb-news, stsb-news-grid]
      method: finetune
      split: shifted
      metric: pearson
    against: {split: source}
    expect: lower
    margin: 0.01
  verdict: holds
  evidence: 'stsb-news, shifted pearson of finetune minus source: -0.315 (-0.339 to -0.291). stsb-news-grid, shifted pearson of finetune minus source: -0.408 (-0.430 to -0.386).'
  seeds_needed: null
  figures:
  - {test: 'stsb-news, shifted pearson of finetune minus source', outcome: holds, seeds: 16, difference: -0.3152, low: -0.3392, high: -0.2912, p: 4.597e-15}
  - {test: 'stsb-news-grid, shifted pearson of finetune minus source', outcome: holds, seeds: 10, difference: -0.408, low: -0.4299, high: -0.3861, p: 5.157e-12}

- suite: nlp
  claim: A Decision Adapter in the head helps on a held-out source (a crossover, not the thesis's)
  looks: 2
  contrasts:
  - rows: {experiment: stsb-held-out, method: adapter, split: shifted, metric: pearson}
    against: {method: finetune}
    expect: higher
    margin: 0.01
  verdict: undecided
  evidence: 'stsb-held-out, shifted pearson of adapter minus finetune: +0.006 (-0.005 to 0.017). Corrected for 2 looks. Deciding all would take about 786 seeds.'
  seeds_needed: 786
  figures:
  - {test: 'stsb-held-out, shifted pearson of adapter minus finetune', outcome: undecided, seeds: 57, difference: 0.005917, low: -0.004852, high: 0.01669, p: 0.4218}

- suite: nlp
  claim: MLM and task gradients oppose each other
  looks: 2
  contrasts:
  - rows:
      experiment: [stsb-news, sst2-imdb]
      method: finetune
      split: shifted
      metric: cosine
    against: 0
    expect: lower
    margin: 0.05
  verdict: does not hold
  evidence: 'stsb-news, shifted cosine of finetune: -0.009 (-0.027 to 0.009). sst2-imdb, shifted cosine of finetune: -0.098 (-0.311 to 0.114). Corrected for 2 looks.'
  seeds_needed: null
  figures:
  - {test: 'stsb-news, shifted cosine of finetune', outcome: does not hold, seeds: 16, difference: -0.009086, low: -0.02668, high: 0.008509, p: 0.6544}
  - {test: 'sst2-imdb, shifted cosine of finetune', outcome: undecided, seeds: 3, difference: -0.09819, low: -0.3106, high: 0.1143, p: 0.2191}

- suite: nlp
  claim: Test-time training does not help an ordinary fine-tuned model (the small BERT)
  looks: 2
  contrasts:
  - rows:
      experiment: [stsb-news-grid, stsb-captions-grid, sst2-imdb-grid, conll-wnut-grid, amazon-grid, pos-grid]
      method: ttt
      split: shifted
      metric: gain
    against: 0
    expect: not higher
    margin: 0.01
  verdict: holds
  evidence: 'Of 6 tests, 6 for. stsb-news-grid, shifted gain of ttt: -0.004 (-0.013 to 0.005). Corrected for 2 looks.'
  seeds_needed: null
  figures:
  - {test: 'stsb-news-grid, shifted gain of ttt', outcome: holds, seeds: 10, difference: -0.004015, low: -0.01294, high: 0.004906, p: 1.0}
  - {test: 'stsb-captions-grid, shifted gain of ttt', outcome: holds, seeds: 10, difference: -0.001023, low: -0.004785, high: 0.002738, p: 1.0}
  - {test: 'sst2-imdb-grid, shifted gain of ttt', outcome: holds, seeds: 10, difference: -0.0057, low: -0.01537, high: 0.003967, p: 0.6169}
  - {test: 'conll-wnut-grid, shifted gain of ttt', outcome: holds, seeds: 10, difference: 0.0002521, low: -0.002198, high: 0.002702, p: 1.0}
  - {test: 'amazon-grid, shifted gain of ttt', outcome: holds, seeds: 10, difference: -0.002912, low: -0.007398, high: 0.001573, p: 0.4251}
  - {test: 'pos-grid, shifted gain of ttt', outcome: holds, seeds: 3, difference: -4.229e-05, low: -0.004752, high: 0.004667, p: 1.0}

- suite: nlp
  claim: Aligned training does no harm to the task
  looks: 2
  contrasts:
  - rows:
      experiment: [stsb-news-grid, stsb-captions-grid]
      method: aligned
      split: source
      metric: pearson
    against: {method: finetune}
    expect: not lower
    margin: 0.01
  - rows:
      experiment: [sst2-imdb-grid, pos-grid]
      method: aligned
      split: source
      metric: accuracy
    against: {method: finetune}
    expect: not lower
    margin: 0.01
  - rows: {experiment: conll-wnut-grid, method: aligned, split: source, metric: f1}
    against: {method: finetune}
    expect: not lower
    margin: 0.01
  - rows: {experiment: amazon-grid, method: aligned, split: source, metric: mean_recall}
    against: {method: finetune}
    expect: not lower
    margin: 0.01
  verdict: does not hold
  evidence: 'Of 6 tests, 5 open, 1 against. conll-wnut-grid, source f1 of aligned minus finetune: -0.017 (-0.026 to -0.009). Corrected for 2 looks.'
  seeds_needed: null
  figures:
  - {test: 'stsb-news-grid, source pearson of aligned minus finetune', outcome: undecided, seeds: 3, difference: 0.001606, low: -0.1777, high: 0.1809, p: 1.0}
  - {test: 'stsb-captions-grid, source pearson of aligned minus finetune', outcome: undecided, seeds: 3, difference: 0.006341, low: -0.0242, high: 0.03688, p: 1.0}
  - {test: 'sst2-imdb-grid, source accuracy of aligned minus finetune', outcome: undecided, seeds: 3, difference: 0.003326, low: -0.09091, high: 0.09756, p: 1.0}
  - {test: 'pos-grid, source accuracy of aligned minus finetune', outcome: undecided, seeds: 3, difference: -0.006024, low: -0.01079, high: -0.001259, p: 0.03136}
  - {test: 'conll-wnut-grid, source f1 of aligned minus finetune', outcome: does not hold, seeds: 10, difference: -0.01737, low: -0.02555, high: -0.009196, p: 0.0002427}
  - {test: 'amazon-grid, source mean_recall of aligned minus finetune', outcome: undecided, seeds: 3, difference: -0.01592, low: -0.6809, high: 0.6491, p: 1.0}

- suite: nlp
  claim: With λ tuned, alignment makes test-time training help on some shift (the hypothesis that the thesis never ran)
  contrasts:
  - rows:
    - {experiment: sst2-imdb-grid, method: aligned-ttt, variant: alignment_weight=0.0203, split: shifted, metric: gain}
    - {experiment: stsb-captions-grid, method: aligned-ttt, variant: alignment_weight=0.125, split: shifted, metric: gain}
    - {experiment: stsb-news-grid, method: aligned-ttt, variant: alignment_weight=0.0203, split: shifted, metric: gain}
    - {experiment: pos-grid, method: aligned-ttt, variant: alignment_weight=0.0203, split: shifted, metric: gain}
    - {experiment: conll-wnut-grid, method: aligned-ttt, variant: alignment_weight=0.125, split: shifted, metric: gain}
    - {experiment: amazon-grid, method: aligned-ttt, variant: alignment_weight=0.124, split: shifted, metric: gain}
    against: 0
    expect: higher
    margin: 0.01
    at_least: 1
  verdict: undecided
  evidence: 'Of 6 tests, 3 open, 3 against. sst2-imdb-grid, shifted gain of aligned-ttt alignment_weight=0.0203: -0.008 (-0.033 to 0.016). Deciding all would take about 1,528 seeds.'
  seeds_needed: 1528
  figures:
  - {test: 'sst2-imdb-grid, shifted gain of aligned-ttt alignment_weight=0.0203', outcome: undecided, seeds: 7, difference: -0.008429, low: -0.03283, high: 0.01597, p: 1.0}
  - {test: 'stsb-captions-grid, shifted gain of aligned-ttt alignment_weight=0.125', outcome: undecided, seeds: 10, difference: -0.01483, low: -0.08553, high: 0.05586, p: 1.0}
  - {test: 'stsb-news-grid, shifted gain of aligned-ttt alignment_weight=0.0203', outcome: does not hold, seeds: 19, difference: -0.001595, low: -0.005853, high: 0.002663, p: 1.0}
  - {test: 'pos-grid, shifted gain of aligned-ttt alignment_weight=0.0203', outcome: does not hold, seeds: 6, difference: 0.0008247, low: -0.002079, high: 0.003728, p: 1.0}
  - {test: 'conll-wnut-grid, shifted gain of aligned-ttt alignment_weight=0.125', outcome: does not hold, seeds: 8, difference: 0.00365, low: -0.002545, high: 0.009844, p: 0.4165}
  - {test: 'amazon-grid, shifted gain of aligned-ttt alignment_weight=0.124', outcome: undecided, seeds: 58, difference: 0.007391, low: -0.002472, high: 0.01725, p: 0.2709}

- suite: nlp
  claim: With λ tuned, alignment and its step beat plain fine-tuning on IMDb (the control for the claim above)
  contrasts:
  - rows: {experiment: sst2-imdb-grid, method: aligned-ttt, variant: alignment_weight=0.0203, split: shifted, metric: accuracy}
    against: {method: finetune, variant: ''}
    expect: higher
    margin: 0.01
  verdict: does not hold
  evidence: 'sst2-imdb-grid, shifted accuracy of aligned-ttt alignment_weight=0.0203 minus finetune: -0.011 (-0.024 to 0.003).'
  seeds_needed: null
  figures:
  - {test: 'sst2-imdb-grid, shifted accuracy of aligned-ttt alignment_weight=0.0203 minus finetune', outcome: does not hold, seeds: 7, difference: -0.01077, low: -0.02421, high: 0.002662, p: 0.1095}

- suite: nlp
  claim: One recipe gains two points, or 5% of the bits, on three models, and nowhere loses half a point (this project's aim)
  contrasts:
  - rows:
      experiment: [text-imdb, text-clothing, text-imdb-skewed, text-misspelt]
      preset: text-v1
      method: auto
      split: shifted
      metric: gain
    against: 0.02
    expect: higher
    at_least: 1
  - rows:
      experiment: [text-lowercased, text-crossner]
      preset: text-v1
      method: auto
      split: shifted
      metric: gain
    against: 0.02
    expect: higher
    at_least: 1
  - rows:
      experiment: [text-gsm8k, text-pubmedqa, text-letters]
      preset: text-v1
      method: auto
      split: shifted
      metric: gain
    against: 0.116
    expect: higher
    at_least: 1
  - rows:
      experiment: [text-imdb, text-clothing, text-imdb-skewed, text-misspelt, text-lowercased, text-crossner, text-reddit, text-gsm8k, text-pubmedqa, text-letters]
      preset: text-v1
      method: auto
      split: shifted
      metric: gain
    against: 0
    expect: not lower
    margin: 0.005
  verdict: holds
  evidence: 'Of 19 tests, 3 against, 2 open, 14 for. text-imdb-skewed (text-v1), shifted gain of auto minus 0.02: +0.048 (0.009 to 0.087).'
  seeds_needed: null
  figures:
  - {test: 'text-imdb (text-v1), shifted gain of auto minus 0.02', outcome: does not hold, seeds: 3, difference: -0.02, low: -0.02, high: -0.02, p: 1.9e-13}
  - {test: 'text-clothing (text-v1), shifted gain of auto minus 0.02', outcome: undecided, seeds: 3, difference: 0.018, low: -0.002769, high: 0.03877, p: 0.1729}
  - {test: 'text-imdb-skewed (text-v1), shifted gain of auto minus 0.02', outcome: holds, seeds: 3, difference: 0.048, low: 0.00875, high: 0.08725, p: 0.004533}
  - {test: 'text-misspelt (text-v1), shifted gain of auto minus 0.02', outcome: undecided, seeds: 3, difference: 1.735e-17, low: -0.02, high: 0.02, p: 1.0}
  - {test: 'text-lowercased (text-v1), shifted gain of auto minus 0.02', outcome: holds, seeds: 3, difference: 0.4744, low: 0.4263, high: 0.5225, p: 1.231e-138}
  - {test: 'text-crossner (text-v1), shifted gain of auto minus 0.02', outcome: does not hold, seeds: 3, difference: -0.02, low: -0.02, high: -0.02, p: 1.9e-13}
  - {test: 'text-gsm8k (text-v1), shifted gain of auto minus 0.116', outcome: holds, seeds: 3, difference: 0.2626, low: 0.2201, high: 0.3051, p: 2.049e-65}
  - {test: 'text-pubmedqa (text-v1), shifted gain of auto minus 0.116', outcome: does not hold, seeds: 3, difference: -0.1012, low: -0.1079, high: -0.09456, p: 2.145e-246}
  - {test: 'text-letters (text-v1), shifted gain of auto minus 0.116', outcome: holds, seeds: 3, difference: 0.1023, low: 0.07916, high: 0.1254, p: 5.919e-36}
  - {test: 'text-imdb (text-v1), shifted gain of auto', outcome: holds, seeds: 3, difference: 0.0, low: 0.0, high: 0.0, p: 1.0}
  - {test: 'text-clothing (text-v1), shifted gain of auto', outcome: holds, seeds: 3, difference: 0.038, low: 0.01723, high: 0.05877, p: 8.342e-07}
  - {test: 'text-imdb-skewed (text-v1), shifted gain of auto', outcome: holds, seeds: 3, difference: 0.068, low: 0.02875, high: 0.1072, p: 4.046e-06}
  - {test: 'text-misspelt (text-v1), shifted gain of auto', outcome: holds, seeds: 3, difference: 0.02, low: 1.72e-07, high: 0.04, p: 0.05}
  - {test: 'text-lowercased (text-v1), shifted gain of auto', outcome: holds, seeds: 3, difference: 0.4944, low: 0.4463, high: 0.5425, p: 2.966e-147}
  - {test: 'text-crossner (text-v1), shifted gain of auto', outcome: holds, seeds: 3, difference: 0.0, low: 0.0, high: 0.0, p: 1.0}
  - {test: 'text-reddit (text-v1), shifted gain of auto', outcome: holds, seeds: 3, difference: 0.0, low: 0.0, high: 0.0, p: 1.0}
  - {test: 'text-gsm8k (text-v1), shifted gain of auto', outcome: holds, seeds: 3, difference: 0.3786, low: 0.3361, high: 0.4211, p: 9.419e-119}
  - {test: 'text-pubmedqa (text-v1), shifted gain of auto', outcome: holds, seeds: 3, difference: 0.01478, low: 0.008112, high: 0.02144, p: 7.281e-10}
  - {test: 'text-letters (text-v1), shifted gain of auto', outcome: holds, seeds: 3, difference: 0.2183, low: 0.1952, high: 0.2414, p: 1.107e-126}
