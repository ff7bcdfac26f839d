#include "search.h"

#include <chrono>
#include <limits>

namespace mtkit {
namespace {

constexpr float kNever = -std::numeric_limits<float>::infinity();
// Under pruning, the free steps that a hypothesis gets to beat a finished one.
constexpr Size kGrace = 2;
constexpr Size kMostLogits = 1 << 22;  // held at once

Tokens tokens_of(const Node& last) {
  Tokens tokens(last.position);
  for (const Node* node = &last; node->parent; node = node->parent.get())
    tokens[node->position - 1] = node->token;
  return tokens;
}

// Keeps the `most` best, best first.
template <typename T, typename Score>
void keep_best(std::vector<T>& best, T item, Size most, Score score) {
  auto place = std::find_if(best.begin(), best.end(),
                            [&](const T& other) { return score(other) < score(item); });
  best.insert(place, std::move(item));
  if (Size(best.size()) > most)
    best.pop_back();
}

}  // namespace

Shortlist::Shortlist(const Transformer& model, Tokens always_, Tokens translations_)
    : vocab_size(model.shape.vocab_size),
      always(std::move(always_)),
      translations(std::move(translations_)) {
  for (const Tokens* pieces : {&always, &translations})
    for (int piece : *pieces)
      require(0 <= piece && piece < model.shape.vocab_size,
              "the shortlist does not fit the vocabulary");
  require(translations.size() % model.shape.vocab_size == 0,
          "the shortlist does not fit the vocabulary");
  always.erase(std::remove(always.begin(), always.end(), kPad), always.end());
  output = model.output.select(always);
}

Search::Search(const Transformer& model, const Shortlist* shortlist, SearchOptions options,
               int cores)
    : model_(model), shortlist_(shortlist), options_(std::move(options)), worker_(cores) {
  require(options_.beam > 0 && options_.nbest > 0 && options_.no_repeat >= 0 && options_.top_k >= 0,
          "a size of the search is out of range");
  require(Size(options_.length_penalties.size()) == model.shape.max_positions,
          "each length needs its penalty");
  if (!shortlist)
    return;
  require(shortlist->vocab_size == model.shape.vocab_size, "the shortlist is another model's");
  is_offered_.resize(model.shape.vocab_size);
  is_offered_[kPad] = true;
  for (int piece : shortlist->always)
    is_offered_[piece] = true;
}

void Search::add(Size key, Tokens source, Size limit, Tokens prefix, std::vector<double> draws,
                 std::vector<Reward> rewards) {
  model_.check(source);
  model_.check(prefix);
  for (auto [before_last, last, token, amount] : rewards)
    require(kPad < token && token < model_.shape.vocab_size, "a reward is for no piece");
  require(Size(prefix.size()) < limit && limit < model_.shape.max_positions,
          "the limit is out of range");
  require(!options_.sample || Size(draws.size()) == (limit + 1) * options_.beam,
          "the draws do not fit");
  Sentence& sentence = waiting_.emplace_back();
  sentence.key = key;
  sentence.limit = limit;
  sentence.prefix = std::move(prefix);
  sentence.draws = std::move(draws);
  sentence.rewards = std::move(rewards);
  sentence.source.tokens = std::move(source);
  sentence.source.tokens.push_back(kEos);
}

std::vector<Result> Search::advance(double seconds) {
  auto until = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  if (!waiting_.empty())
    start();
  std::vector<Result> results;
  while (!running_.empty()) {
    step();
    running_.remove_if([&](Sentence& sentence) {
      if (sentence.live.empty())
        results.emplace_back(sentence.key, std::move(sentence.finished));
      return sentence.live.empty();
    });
    if (3 * results.size() >= running_.size() || std::chrono::steady_clock::now() > until)
      break;
  }
  return results;
}

void Search::start() {
  std::vector<Source*> sources;
  for (Sentence& sentence : waiting_) {
    sources.push_back(&sentence.source);
    for (Size slot = 0; slot < (options_.sample ? options_.beam : 1); slot++)
      sentence.live.push_back({.node = Node::after(nullptr, kBos), .log_p = 0, .slot = slot});
    if (!shortlist_)
      continue;
    Size count = Size(shortlist_->translations.size()) / model_.shape.vocab_size;
    Tokens& pieces = sentence.pieces;
    auto offer = [&](int piece) {
      if (is_offered_[piece])
        return;
      is_offered_[piece] = true;
      pieces.push_back(piece);
    };
    for (size_t i = 0; i + 1 < sentence.source.tokens.size(); i++) {
      int token = sentence.source.tokens[i];
      offer(token);
      std::for_each_n(shortlist_->translations.begin() + token * count, count, offer);
    }
    for (const Reward& reward : sentence.rewards)
      offer(std::get<2>(reward));
    for (int piece : pieces)
      is_offered_[piece] = false;
    sentence.output = model_.output.select(pieces);
  }
  model_.encode(worker_, sources);
  running_.splice(running_.end(), waiting_);
}

void Search::step() {
  std::vector<Row> rows;
  std::vector<Sentence*> sentences;
  std::vector<Size> firsts = {0};
  Size d = model_.shape.d_model;
  Size stride = 0;
  for (Sentence& sentence : running_) {
    for (const Live& live : sentence.live)
      rows.push_back({&sentence.source, live.node.get()});
    sentences.push_back(&sentence);
    firsts.push_back(Size(rows.size()));
    stride = std::max(stride, width(sentence));
  }
  Buffer<float> decoded = allocate<float>(Size(rows.size()) * d);
  model_.decode(worker_, rows, decoded.get());

  const Linear& shared = shortlist_ ? shortlist_->output : model_.output;
  for (Size first = 0, last = 0; first < Size(sentences.size()); first = last) {
    last++;
    while (last < Size(sentences.size()) &&
           (firsts[last + 1] - firsts[first]) * stride <= kMostLogits)
      last++;
    Size count = firsts[last] - firsts[first];
    float* logits = scratch(Scratch::logits, count * stride);
    shared(worker_, logits, stride, &decoded[firsts[first] * d], count);
    auto logits_of = [&](Size index) { return logits + (firsts[index] - firsts[first]) * stride; };
    for (Size i = first; shortlist_ && i < last; i++)
      sentences[i]->output(worker_, logits_of(i) + shared.outputs(), stride,
                           &decoded[firsts[i] * d], firsts[i + 1] - firsts[i]);
    worker_.parallel_for(last - first, 16 * stride, [&](Size begin, Size end) {
      std::vector<Choice> choices;
      for (Size i = first + begin; i < first + end; i++) {
        choose(*sentences[i], logits_of(i), stride, choices);
        extend(*sentences[i], choices);
      }
    });
  }
}

void Search::choose(Sentence& sentence, float* logits, Size stride,
                    std::vector<Choice>& choices) const {
  choices.clear();
  for (Size parent = 0; parent < Size(sentence.live.size()); parent++, logits += stride) {
    const Live& live = sentence.live[parent];
    if (live.node->position < Size(sentence.prefix.size())) {
      choices.push_back({live.log_p, parent, sentence.prefix[live.node->position]});
      continue;
    }
    float norm = model_.kernels.log_sum_exp(logits, width(sentence));
    if (!sentence.rewards.empty())
      reward(sentence, *live.node, logits, norm);
    if (options_.sample)
      choices.push_back(draw(sentence, parent, logits, norm));
    else
      best_tokens(sentence, parent, logits, live.log_p - norm, options_.beam, choices);
  }
}

// Raises the logits of an example's tokens, at most to `norm`, which is certainty.
void Search::reward(const Sentence& sentence, const Node& node, float* logits, float norm) const {
  auto before = [](const Node& each) { return each.parent ? each.parent->token : kBos; };
  Tokens repeating;
  for (const Node* next = &node; next->parent; next = next->parent.get())
    if (next->parent->token == node.token && before(*next->parent) == before(node))
      repeating.push_back(next->token);
  for (auto [before_last, last, token, amount] : sentence.rewards) {
    bool applies = (last == kPad || last == node.token) &&
                   (before_last == kPad || before_last == before(node));
    if (applies && !std::count(repeating.begin(), repeating.end(), token)) {
      float& logit = logits[column(sentence, token)];
      logit = std::min(logit + amount, norm);
    }
  }
}

// Adds to `best` those of one hypothesis's next tokens that belong there, at logit + shift.
void Search::best_tokens(const Sentence& sentence, Size parent, const float* logits, float shift,
                         Size most, std::vector<Choice>& best) const {
  Size size = width(sentence);
  Size shared = size - Size(sentence.pieces.size());
  bool keeps_all = most >= size && options_.sample;
  for (Size i = 0;; i++) {
    float threshold = Size(best.size()) < most ? kNever : best.back().log_p - shift;
    i = model_.kernels.find_above(logits, i, size, threshold);
    if (i == size)
      return;
    int token = !shortlist_  ? int(i)
                : i < shared ? shortlist_->always[i]
                             : sentence.pieces[i - shared];
    Choice choice = {logits[i] + shift, parent, token};
    if (!(choice.log_p > kNever) || !is_allowed(sentence, *sentence.live[parent].node, token))
      continue;
    if (keeps_all)
      best.push_back(choice);
    else
      keep_best(best, choice, most, [](const Choice& each) { return each.log_p; });
  }
}

// Temperature, top-k and top-p apply in that order. The score stays the model's own.
Search::Choice Search::draw(const Sentence& sentence, Size parent, const float* logits,
                            float norm) const {
  const Live& live = sentence.live[parent];
  std::vector<Choice> choices;
  best_tokens(sentence, parent, logits, -norm, options_.top_k ? options_.top_k : width(sentence),
              choices);
  if (choices.empty())
    return {kNever, parent, kPad};
  bool by_rank = options_.top_k || options_.top_p > 0;
  auto order = [&](const Choice& a, const Choice& b) {
    return by_rank ? a.log_p > b.log_p : a.token < b.token;
  };
  if (!std::is_sorted(choices.begin(), choices.end(), order))
    std::sort(choices.begin(), choices.end(), order);
  float top = kNever;
  for (const Choice& choice : choices)
    top = std::max(top, choice.log_p);
  std::vector<double> totals;
  totals.reserve(choices.size());
  double total = 0;
  for (const Choice& choice : choices) {
    total += std::exp((choice.log_p - top) / options_.temperature);
    totals.push_back(total);
  }
  if (options_.top_p > 0)
    total = *std::lower_bound(totals.begin(), totals.end() - 1, options_.top_p * total);
  double drawn = sentence.draws[live.node->position * options_.beam + live.slot] * total;
  Choice choice =
      choices[std::upper_bound(totals.begin(), totals.end() - 1, drawn) - totals.begin()];
  return {live.log_p + choice.log_p, parent, choice.token};
}

void Search::extend(Sentence& sentence, const std::vector<Choice>& choices) const {
  Size length = sentence.live[0].node->position + 1;
  float top = kNever;
  for (const Choice& choice : choices) {
    top = std::max(top, choice.log_p);
    if (choice.token != kEos)
      continue;
    Hypothesis ended = {tokens_of(*sentence.live[choice.parent].node),
                        choice.log_p / length_penalty(length)};
    keep_best(sentence.finished, std::move(ended), options_.nbest,
              [](const Hypothesis& each) { return each.second; });
  }
  float to_beat =
      Size(sentence.finished.size()) < options_.nbest ? kNever : sentence.finished.back().second;
  // log P only falls, so at best a hypothesis keeps it up to the longest length allowed.
  float mildest = length_penalty(options_.margin > 0 ? std::min(length + kGrace, sentence.limit + 1)
                                                     : sentence.limit + 1);
  std::vector<Live> next;
  for (const Choice& choice : choices) {
    bool is_pruned = options_.margin > 0 && choice.log_p <= top - options_.margin;
    if (choice.token == kEos || is_pruned || !(choice.log_p / mildest > to_beat))
      continue;
    const Live& parent = sentence.live[choice.parent];
    next.push_back({.node = Node::after(parent.node, choice.token),
                    .log_p = choice.log_p,
                    .slot = parent.slot});
  }
  sentence.live = std::move(next);
}

bool Search::is_allowed(const Sentence& sentence, const Node& node, int token) const {
  auto is_blank = [&](int piece) {
    return piece == kEos || std::count(options_.blanks.begin(), options_.blanks.end(), piece) > 0;
  };
  // No control token, and no empty output: it cannot end at once, nor after a lone blank.
  Size written = node.position - Size(sentence.prefix.size());
  if (token == kPad || token == kBos || (token == kUnk && !options_.allow_unk))
    return false;
  if ((written == 0 && token == kEos) || (written == 1 && is_blank(node.token) && is_blank(token)))
    return false;
  if (node.position >= sentence.limit)
    return token == kEos;
  for (const Node* earlier = &node; options_.no_repeat && earlier->parent;
       earlier = earlier->parent.get()) {
    if (earlier->token != token)
      continue;
    Size run = 1;
    for (const Node *a = earlier->parent.get(), *b = &node;
         a && a->token == b->token && run < options_.no_repeat; run++) {
      a = a->parent.get();
      b = b->parent.get();
    }
    if (run == options_.no_repeat)
      return false;
  }
  return true;
}

// Where a token is among the logits. A shortlist must offer it.
int Search::column(const Sentence& sentence, int token) const {
  if (!shortlist_)
    return token;
  const Tokens& always = shortlist_->always;
  const Tokens& own = sentence.pieces;
  auto place = std::find(own.begin(), own.end(), token);
  return int(place == own.end() ? std::find(always.begin(), always.end(), token) - always.begin()
                                : place - own.begin() + Size(always.size()));
}

Size Search::width(const Sentence& sentence) const {
  return shortlist_ ? Size(shortlist_->always.size() + sentence.pieces.size())
                    : model_.shape.vocab_size;
}

float Search::length_penalty(Size length) const { return options_.length_penalties[length - 1]; }

std::vector<std::vector<float>> force(const Transformer& model, std::vector<Source>& sources,
                                      const std::vector<Tokens>& targets, bool scores, int cores) {
  Worker worker(cores);
  std::vector<Source*> all;
  std::vector<Row> rows;
  std::vector<std::shared_ptr<Node>> lasts;  // they keep the rows' nodes alive
  for (size_t i = 0; i < sources.size(); i++) {
    all.push_back(&sources[i]);
    auto& last = lasts.emplace_back(Node::after(nullptr, kBos));
    rows.push_back({&sources[i], last.get()});
    for (int token : targets[i]) {
      last = Node::after(last, token);
      rows.push_back({&sources[i], last.get()});
    }
  }
  std::vector<std::vector<float>> log_probs(sources.size());
  if (rows.empty())
    return log_probs;
  Size count = Size(rows.size());
  Size d = model.shape.d_model;
  Size size = model.shape.vocab_size;
  Buffer<float> decoded = allocate<float>(count * d);
  model.encode(worker, all);
  model.decode(worker, rows, decoded.get());

  Size block = std::max<Size>(1, kMostLogits / size);
  for (Size first = 0; scores && first < count; first += block) {
    Size height = std::min(block, count - first);
    float* logits = scratch(Scratch::logits, height * size);
    model.output(worker, logits, size, &decoded[first * d], height);
    for (Size i = first; i < first + height; i++, logits += size) {
      Size pair = rows[i].source - sources.data();
      Size position = rows[i].node->position;
      int label = position < Size(targets[pair].size()) ? targets[pair][position] : kEos;
      log_probs[pair].push_back(logits[label] - model.kernels.log_sum_exp(logits, size));
    }
  }
  return log_probs;
}

}  // namespace mtkit
