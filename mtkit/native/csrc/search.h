// Beam search, sampling and forced decoding. They restate backends/pytorch/search.py.
#pragma once

#include <list>
#include <tuple>

#include "transformer.h"

namespace mtkit {

struct SearchOptions {
  Size beam, nbest, no_repeat, top_k;  // the last two are off at 0, as are margin and top_p
  float margin, temperature, top_p;
  bool sample, allow_unk;
  Tokens blanks;                        // the pieces that show nothing
  std::vector<float> length_penalties;  // from backends/base.py, for the lengths 1 to max_positions
};

// The output projection for the pieces that are always allowed, and each source piece's others.
struct Shortlist {
  Shortlist(const Transformer& model, Tokens always, Tokens translations);

  Size vocab_size;
  Tokens always, translations;  // the latter is (vocabulary, any), padded with PAD
  Linear output;
};

// The last two tokens of a hypothesis, the next one, and what that gains. See backends/steering.py.
using Reward = std::tuple<int, int, int, float>;
using Hypothesis = std::pair<Tokens, float>;
using Result = std::pair<Size, std::vector<Hypothesis>>;  // a sentence's key, and its best first

// Sentences join and leave one by one, so the batch stays full and holds no padding.
class Search {
 public:
  Search(const Transformer& model, const Shortlist* shortlist, SearchOptions options, int cores);

  // The output starts with `prefix`. `draws` is (limit + 1, beam), for sampling.
  void add(Size key, Tokens source, Size limit, Tokens prefix, std::vector<double> draws,
           std::vector<Reward> rewards);
  // Runs until a quarter of the sentences are finished, or the time is up.
  std::vector<Result> advance(double seconds);

 private:
  struct Live {
    std::shared_ptr<Node> node;
    float log_p;
    Size slot;
  };
  struct Choice {
    float log_p;
    Size parent;
    int token;
  };
  struct Sentence {
    Size key, limit;
    Source source;
    Tokens prefix, pieces;  // `pieces` are those that the shortlist adds for it
    Linear output;          // the projection for `pieces`
    std::vector<double> draws;
    std::vector<Reward> rewards;
    std::vector<Live> live;
    std::vector<Hypothesis> finished;
  };

  void start();
  void step();
  void choose(Sentence& sentence, float* logits, Size stride, std::vector<Choice>& choices) const;
  void reward(const Sentence& sentence, const Node& node, float* logits, float norm) const;
  void best_tokens(const Sentence& sentence, Size parent, const float* logits, float shift,
                   Size most, std::vector<Choice>& best) const;
  Choice draw(const Sentence& sentence, Size parent, const float* logits, float norm) const;
  void extend(Sentence& sentence, const std::vector<Choice>& choices) const;
  bool is_allowed(const Sentence& sentence, const Node& node, int token) const;
  int column(const Sentence& sentence, int token) const;
  Size width(const Sentence& sentence) const;
  float length_penalty(Size length) const;

  const Transformer& model_;
  const Shortlist* shortlist_;
  const SearchOptions options_;
  Worker worker_;
  std::list<Sentence> waiting_, running_;
  std::vector<char> is_offered_;  // whether the shortlist always allows a piece
};

// The log-probability of each target token and of EOS. A source's `attention` is filled if set.
std::vector<std::vector<float>> force(const Transformer& model, std::vector<Source>& sources,
                                      const std::vector<Tokens>& targets, bool scores, int cores);

}  // namespace mtkit
