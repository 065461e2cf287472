# Written by `transferbench select`. For each method and shift, `gains` are those of each candidate
# on that shift's development part. `chosen` has the best mean gain on the other corpora's shifts.
# `ceiling` is the best on the shift itself: it takes target labels, and no test part runs with it.
format_version: 2
methods:
  t3a:
    imdb:
      setting: supports
      chosen: 20
      ceiling: 0
      gains: {0: 0.0, 5: 0.0, 20: 0.0, 100: 0.0}
    clothing:
      setting: supports
      chosen: 20
      ceiling: 0
      gains: {0: 0.0, 5: 0.0, 20: 0.0, 100: 0.0}
    imdb-skewed:
      setting: supports
      chosen: 20
      ceiling: 0
      gains: {0: 0.0, 5: -0.004, 20: -0.004, 100: -0.004}
    misspelt:
      setting: supports
      chosen: 100
      ceiling: 0
      gains: {0: 0.0, 5: 0.0, 20: 0.0, 100: -0.004}
    lowercased:
      setting: supports
      chosen: 0
      ceiling: 100
      gains: {0: 0.0, 5: 0.107739, 20: 0.118468, 100: 0.120127}
    crossner:
      setting: supports
      chosen: 20
      ceiling: 0
      gains: {0: 0.0, 5: -0.006304, 20: -0.007709, 100: -0.006856}
  lame:
    imdb:
      setting: nearest_neighbours
      chosen: 1
      ceiling: 1
      gains: {0: 0.0, 1: 0.004, 3: 0.004, 5: 0.0}
    clothing:
      setting: nearest_neighbours
      chosen: 1
      ceiling: 1
      gains: {0: 0.0, 1: 0.004, 3: 0.0, 5: 0.0}
    imdb-skewed:
      setting: nearest_neighbours
      chosen: 1
      ceiling: 1
      gains: {0: 0.0, 1: 0.004, 3: 0.0, 5: -0.004}
    misspelt:
      setting: nearest_neighbours
      chosen: 1
      ceiling: 0
      gains: {0: 0.0, 1: -0.004, 3: -0.004, 5: -0.004}
    lowercased:
      setting: nearest_neighbours
      chosen: 1
      ceiling: 1
      gains: {0: 0.0, 1: 0.004989, 3: -0.00317, 5: -0.013721}
    crossner:
      setting: nearest_neighbours
      chosen: 1
      ceiling: 5
      gains: {0: 0.0, 1: 0.005175, 3: 0.012369, 5: 0.013455}
  prior:
    imdb:
      setting: strength
      chosen: 0
      ceiling: 0
      gains: {0: 0.0, 0.25: -0.02, 0.5: -0.02, 1: -0.024}
    clothing:
      setting: strength
      chosen: 0
      ceiling: 1
      gains: {0: 0.0, 0.25: 0.0, 0.5: 0.008, 1: 0.044}
    imdb-skewed:
      setting: strength
      chosen: 0
      ceiling: 0.5
      gains: {0: 0.0, 0.25: 0.016, 0.5: 0.028, 1: 0.028}
    misspelt:
      setting: strength
      chosen: 0
      ceiling: 0
      gains: {0: 0.0, 0.25: -0.012, 0.5: -0.012, 1: -0.028}
    lowercased:
      setting: strength
      chosen: 1
      ceiling: 0
      gains: {0: 0.0, 0.25: -0.038671, 0.5: -0.055802, 1: -0.113966}
    crossner:
      setting: strength
      chosen: 0
      ceiling: 0
      gains: {0: 0.0, 0.25: -0.008063, 0.5: -0.004309, 1: -0.001162}
  restore:
    imdb:
      setting: typo_odds
      chosen: 0.0001
      ceiling: 0
      gains: {0: 0.0, 1.0e-06: -0.012, 1.0e-05: -0.016, 0.0001: -0.004}
    clothing:
      setting: typo_odds
      chosen: 0.0001
      ceiling: 0.0001
      gains: {0: 0.0, 1.0e-06: 0.004, 1.0e-05: 0.004, 0.0001: 0.008}
    imdb-skewed:
      setting: typo_odds
      chosen: 0.0001
      ceiling: 0
      gains: {0: 0.0, 1.0e-06: -0.004, 1.0e-05: 0.0, 0.0001: -0.004}
    misspelt:
      setting: typo_odds
      chosen: 1.0e-06
      ceiling: 0.0001
      gains: {0: 0.0, 1.0e-06: 0.04, 1.0e-05: 0.04, 0.0001: 0.052}
    lowercased:
      setting: typo_odds
      chosen: 0.0001
      ceiling: 1.0e-06
      gains: {0: 0.0, 1.0e-06: 0.522786, 1.0e-05: 0.522786, 0.0001: 0.519536}
    crossner:
      setting: typo_odds
      chosen: 0.0001
      ceiling: 0
      gains: {0: 0.0, 1.0e-06: 0.0, 1.0e-05: 0.0, 0.0001: 0.0}
    reddit:
      setting: typo_odds
      chosen: 0.0001
      ceiling: 0
      gains: {0: 0.0, 1.0e-06: -0.005333, 1.0e-05: -0.005333, 0.0001: -0.014543}
  dynamic:
    gsm8k:
      setting: step_sizes
      chosen: 0.0001
      ceiling: 0.0001
      gains: {0: 0.0, 3.0e-05: 0.237763, 0.0001: 0.305121, 0.0003: 0.253159}
    pubmedqa:
      setting: step_sizes
      chosen: 0.0001
      ceiling: 3.0e-05
      gains: {0: 0.0, 3.0e-05: 0.017223, 0.0001: -0.001192, 0.0003: -0.080528}
    letters:
      setting: step_sizes
      chosen: 0.0001
      ceiling: 0.0001
      gains: {0: 0.0, 3.0e-05: 0.130407, 0.0001: 0.180272, 0.0003: 0.154593}
  auto:
    imdb:
      setting: sensitivity
      chosen: 1
      ceiling: 0
      gains: {0: 0.0, 0.5: 0.0, 1: 0.0, 2: -0.024}
    clothing:
      setting: sensitivity
      chosen: 1
      ceiling: 1
      gains: {0: 0.0, 0.5: 0.0, 1: 0.044, 2: 0.044}
    imdb-skewed:
      setting: sensitivity
      chosen: 1
      ceiling: 1
      gains: {0: 0.0, 0.5: 0.0, 1: 0.028, 2: 0.028}
    misspelt:
      setting: sensitivity
      chosen: 1
      ceiling: 1
      gains: {0: 0.0, 0.5: 0.0, 1: 0.04, 2: 0.04}
    lowercased:
      setting: sensitivity
      chosen: 1
      ceiling: 0.5
      gains: {0: 0.0, 0.5: 0.522786, 1: 0.522786, 2: 0.522786}
    crossner:
      setting: sensitivity
      chosen: 1
      ceiling: 0
      gains: {0: 0.0, 0.5: 0.0, 1: 0.0, 2: 0.0}
    reddit:
      setting: sensitivity
      chosen: 1
      ceiling: 0
      gains: {0: 0.0, 0.5: 0.0, 1: 0.0, 2: 0.0}
    gsm8k:
      setting: sensitivity
      chosen: 1
      ceiling: 0.5
      gains: {0: 0.0, 0.5: 0.305121, 1: 0.305121, 2: 0.305121}
    pubmedqa:
      setting: sensitivity
      chosen: 1
      ceiling: 0
      gains: {0: 0.0, 0.5: -0.001192, 1: -0.001192, 2: -0.001192}
    letters:
      setting: sensitivity
      chosen: 1
      ceiling: 0.5
      gains: {0: 0.0, 0.5: 0.180272, 1: 0.180272, 2: 0.180272}
  ttt:
    imdb:
      setting: step_sizes
      chosen: 0
      ceiling: 0
      gains: {0: 0.0, 1.0e-05: -0.004, 0.0001: -0.012, 0.001: -0.068}
    clothing:
      setting: step_sizes
      chosen: 0
      ceiling: 0
      gains: {0: 0.0, 1.0e-05: 0.0, 0.0001: -0.016, 0.001: -0.148}
    imdb-skewed:
      setting: step_sizes
      chosen: 0
      ceiling: 0
      gains: {0: 0.0, 1.0e-05: 0.0, 0.0001: -0.004, 0.001: -0.052}
    misspelt:
      setting: step_sizes
      chosen: 0
      ceiling: 0
      gains: {0: 0.0, 1.0e-05: -0.004, 0.0001: -0.016, 0.001: -0.132}
    lowercased:
      setting: step_sizes
      chosen: 0
      ceiling: 0.001
      gains: {0: 0.0, 1.0e-05: 0.002718, 0.0001: 0.00182, 0.001: 0.031341}
    crossner:
      setting: step_sizes
      chosen: 0
      ceiling: 0.0001
      gains: {0: 0.0, 1.0e-05: 0.0, 0.0001: 0.001725, 0.001: -0.012799}
    reddit:
      setting: step_sizes
      chosen: 0
      ceiling: 0.001
      gains: {0: 0.0, 1.0e-05: 0.0, 0.0001: 0.000778, 0.001: 0.001103}
  self-training:
    imdb:
      setting: step_size
      chosen: 3.0e-05
      ceiling: 0
      gains: {0: 0.0, 1.0e-05: -0.016, 3.0e-05: -0.012, 0.0001: -0.024}
    clothing:
      setting: step_size
      chosen: 3.0e-05
      ceiling: 0
      gains: {0: 0.0, 1.0e-05: -0.008, 3.0e-05: -0.016, 0.0001: -0.052}
    imdb-skewed:
      setting: step_size
      chosen: 3.0e-05
      ceiling: 0
      gains: {0: 0.0, 1.0e-05: -0.012, 3.0e-05: -0.036, 0.0001: -0.116}
    misspelt:
      setting: step_size
      chosen: 3.0e-05
      ceiling: 3.0e-05
      gains: {0: 0.0, 1.0e-05: 0.004, 3.0e-05: 0.008, 0.0001: 0.004}
    lowercased:
      setting: step_size
      chosen: 0
      ceiling: 3.0e-05
      gains: {0: 0.0, 1.0e-05: 0.047711, 3.0e-05: 0.107666, 0.0001: 0.075265}
    crossner:
      setting: step_size
      chosen: 3.0e-05
      ceiling: 0
      gains: {0: 0.0, 1.0e-05: -0.000296, 3.0e-05: -0.007458, 0.0001: -0.01974}
    reddit:
      setting: step_size
      chosen: 3.0e-05
      ceiling: 0
      gains: {0: 0.0, 1.0e-05: -0.002452, 3.0e-05: -0.003658, 0.0001: -0.000248}
  pool-tuned:
    gsm8k:
      setting: step_size
      chosen: 0.0003
      ceiling: 0.0003
      gains: {0: 0.0, 3.0e-05: 0.382879, 0.0001: 0.507845, 0.0003: 0.545907}
    pubmedqa:
      setting: step_size
      chosen: 0.0003
      ceiling: 0.0001
      gains: {0: 0.0, 3.0e-05: 0.042231, 0.0001: 0.052959, 0.0003: 0.042553}
    letters:
      setting: step_size
      chosen: 0.0003
      ceiling: 0.0003
      gains: {0: 0.0, 3.0e-05: 0.226296, 0.0001: 0.342324, 0.0003: 0.445606}
  mlm-vector:
    imdb:
      setting: scale
      chosen: 1
      ceiling: 0
      gains: {0: 0.0, 0.25: 0.0, 0.5: -0.012, 1: -0.02}
    clothing:
      setting: scale
      chosen: 1
      ceiling: 0.25
      gains: {0: 0.0, 0.25: 0.012, 0.5: 0.012, 1: 0.004}
    imdb-skewed:
      setting: scale
      chosen: 1
      ceiling: 0
      gains: {0: 0.0, 0.25: 0.0, 0.5: 0.0, 1: 0.0}
    misspelt:
      setting: scale
      chosen: 1
      ceiling: 1
      gains: {0: 0.0, 0.25: 0.004, 0.5: 0.008, 1: 0.02}
    lowercased:
      setting: scale
      chosen: 0.25
      ceiling: 1
      gains: {0: 0.0, 0.25: 0.082872, 0.5: 0.198126, 1: 0.304411}
    crossner:
      setting: scale
      chosen: 1
      ceiling: 0.5
      gains: {0: 0.0, 0.25: -0.000597, 0.5: 0.002786, 1: -0.001791}
    reddit:
      setting: scale
      chosen: 1
      ceiling: 0
      gains: {0: 0.0, 0.25: -0.009427, 0.5: -0.014989, 1: -0.005984}
  tent:
    imdb:
      setting: step_sizes
      chosen: 0
      ceiling: 0.0001
      gains: {0: 0.0, 0.0001: 0.008, 0.0003: 0.004, 0.001: -0.008}
    clothing:
      setting: step_sizes
      chosen: 0
      ceiling: 0
      gains: {0: 0.0, 0.0001: 0.0, 0.0003: 0.0, 0.001: -0.036}
    imdb-skewed:
      setting: step_sizes
      chosen: 0
      ceiling: 0.001
      gains: {0: 0.0, 0.0001: 0.0, 0.0003: 0.0, 0.001: 0.02}
    misspelt:
      setting: step_sizes
      chosen: 0.0001
      ceiling: 0
      gains: {0: 0.0, 0.0001: -0.004, 0.0003: 0.0, 0.001: -0.004}
    lowercased:
      setting: step_sizes
      chosen: 0.0001
      ceiling: 0
      gains: {0: 0.0, 0.0001: -0.006451, 0.0003: -0.02361, 0.001: -0.099648}
    crossner:
      setting: step_sizes
      chosen: 0
      ceiling: 0.001
      gains: {0: 0.0, 0.0001: 0.00029, 0.0003: -0.000573, 0.001: 0.008366}
    reddit:
      setting: step_sizes
      chosen: 0
      ceiling: 0
      gains: {0: 0.0, 0.0001: 0.0, 0.0003: 0.0, 0.001: -0.003462}
  sar:
    imdb:
      setting: step_sizes
      chosen: 0.01
      ceiling: 0
      gains: {0: 0.0, 0.001: 0.0, 0.01: -0.004, 0.1: -0.032}
    clothing:
      setting: step_sizes
      chosen: 0
      ceiling: 0.1
      gains: {0: 0.0, 0.001: 0.0, 0.01: 0.0, 0.1: 0.008}
    imdb-skewed:
      setting: step_sizes
      chosen: 0.01
      ceiling: 0.1
      gains: {0: 0.0, 0.001: 0.0, 0.01: 0.0, 0.1: 0.008}
    misspelt:
      setting: step_sizes
      chosen: 0
      ceiling: 0
      gains: {0: 0.0, 0.001: 0.0, 0.01: 0.0, 0.1: 0.0}
    lowercased:
      setting: step_sizes
      chosen: 0
      ceiling: 0.01
      gains: {0: 0.0, 0.001: 0.0, 0.01: 0.000448, 0.1: -0.013292}
    crossner:
      setting: step_sizes
      chosen: 0
      ceiling: 0.01
      gains: {0: 0.0, 0.001: 0.0, 0.01: 0.001153, 0.1: 0.001153}
    reddit:
      setting: step_sizes
      chosen: 0
      ceiling: 0.1
      gains: {0: 0.0, 0.001: -0.001333, 0.01: 0.002196, 0.1: 0.002358}
  ttt-nn:
    gsm8k:
      setting: step_size
      chosen: 3.0e-05
      ceiling: 0.0001
      gains: {0: 0.0, 1.0e-05: 0.034759, 3.0e-05: 0.077301, 0.0001: 0.110137}
    pubmedqa:
      setting: step_size
      chosen: 0.0001
      ceiling: 3.0e-05
      gains: {0: 0.0, 1.0e-05: 0.002036, 3.0e-05: 0.002536, 0.0001: -0.014446}
    letters:
      setting: step_size
      chosen: 0.0001
      ceiling: 0.0001
      gains: {0: 0.0, 1.0e-05: 0.019855, 3.0e-05: 0.038799, 0.0001: 0.0476}
