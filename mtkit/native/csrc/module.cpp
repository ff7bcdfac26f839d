// The Python module. Every size and id is checked here or below, so bad input is an exception.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "search.h"

namespace nb = nanobind;
using namespace mtkit;
using namespace nb::literals;

void bind_training(nb::class_<Kernels>& kernels);

namespace {

using Dense = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using Ids = nb::ndarray<const int, nb::c_contig, nb::device::cpu>;
using NoLock = nb::call_guard<nb::gil_scoped_release>;

template <typename T>
T field(const nb::dict& fields, const char* name) {
  return nb::cast<T>(fields[name]);
}

Shape shape_of(const nb::dict& fields) {
  auto size = [&](const char* name) { return field<Size>(fields, name); };
  auto flag = [&](const char* name) { return field<bool>(fields, name); };
  auto number = [&](const char* name) { return field<float>(fields, name); };
  return {.vocab_size = size("vocab_size"),
          .d_model = size("d_model"),
          .d_ff = size("d_ff"),
          .encoder_layers = size("encoder_layers"),
          .decoder_layers = size("decoder_layers"),
          .max_positions = size("max_positions"),
          .heads = {.count = size("heads"),
                    .d_k = size("key_size"),
                    .d_v = size("value_size"),
                    .scale = number("attention_scale")},
          .activation = field<Activation>(fields, "activation"),
          .gated = flag("gated"),
          .pre_norm = flag("pre_norm"),
          .rms_norm = flag("rms_norm"),
          .biases = flag("biases"),
          .output_bias = flag("output_bias"),
          .tied_output = flag("tied_output"),
          .embedding_norm = flag("embedding_norm"),
          .relative = flag("relative"),
          .rotary = flag("rotary"),
          .norm_epsilon = number("norm_epsilon"),
          .embedding_scale = number("embedding_scale"),
          .output_scale = number("output_scale"),
          .start_token = field<int>(fields, "start_token")};
}

SearchOptions options_of(const nb::dict& fields) {
  auto size = [&](const char* name) {
    return field<std::optional<Size>>(fields, name).value_or(0);
  };
  auto number = [&](const char* name) {
    return field<std::optional<float>>(fields, name).value_or(0);
  };
  return {.beam = size("beam"),
          .nbest = size("nbest"),
          .no_repeat = size("no_repeat"),
          .top_k = size("top_k"),
          .margin = number("margin"),
          .temperature = number("temperature"),
          .top_p = number("top_p"),
          .sample = field<bool>(fields, "sample"),
          .allow_unk = field<bool>(fields, "allow_unk"),
          .blanks = field<Tokens>(fields, "blanks"),
          .length_penalties = field<std::vector<float>>(fields, "length_penalties")};
}

Weights weights_from(const nb::callable& read) {
  return [&read](const std::string& name, const std::vector<Size>& sizes) {
    auto array = std::make_shared<Dense>(nb::cast<Dense>(read(name)));
    if (!std::equal(sizes.begin(), sizes.end(), array->shape_ptr(),
                    array->shape_ptr() + array->ndim()))
      throw std::invalid_argument(name + " has another shape");
    return std::shared_ptr<const float>(array, array->data());
  };
}

using Maps = nb::ndarray<float, nb::ndim<4>, nb::c_contig, nb::device::cpu>;

std::vector<std::vector<float>> force_pairs(const Transformer& model,
                                            const std::vector<std::pair<Tokens, Tokens>>& pairs,
                                            const std::vector<Maps>& attention, int cores) {
  require(attention.empty() || attention.size() == pairs.size(), "each pair needs its array");
  std::vector<Source> sources(pairs.size());
  std::vector<Tokens> targets;
  for (size_t i = 0; i < pairs.size(); i++) {
    model.check(pairs[i].first);
    model.check(pairs[i].second);
    Source& source = sources[i];
    source.tokens = pairs[i].first;
    source.targets = Size(pairs[i].second.size()) + 1;
    source.tokens.push_back(kEos);
    targets.push_back(pairs[i].second);
    if (attention.empty())
      continue;
    Size maps = model.shape.decoder_layers * model.shape.heads.count;
    require(attention[i].size() == maps * source.targets * source.tokens.size(),
            "an array has another shape");
    source.attention = attention[i].data();
  }
  nb::gil_scoped_release unlocked;
  return force(model, sources, targets, attention.empty(), cores);
}

}  // namespace

NB_MODULE(_core, m) {
  nb::set_leak_warnings(false);  // a translator may well live until Python ends
  nb::enum_<Activation>(m, "Activation")
      .value("relu", Activation::relu)
      .value("gelu", Activation::gelu)
      .value("gelu_tanh", Activation::gelu_tanh)
      .value("swish", Activation::swish);

  nb::class_<Kernels> kernels(m, "Kernels");
  kernels.def_ro("name", &Kernels::name);
  bind_training(kernels);
  m.def("supported_kernels", supported_kernels, nb::rv_policy::reference);

  nb::class_<Transformer>(m, "Transformer")
      .def("__init__",
           [](Transformer* self, const Kernels& chosen, const nb::dict& shape,
              const nb::callable& read, bool int8, int cores) {
             new (self) Transformer(chosen, shape_of(shape), weights_from(read), int8, cores);
           })
      .def("force", force_pairs, "pairs"_a, "attention"_a.noconvert(), "cores"_a);

  nb::class_<Shortlist>(m, "Shortlist")
      .def("__init__", [](Shortlist* self, const Transformer& model, const Ids& always,
                          const Ids& translations) {
        auto tokens = [](const Ids& ids) { return Tokens(ids.data(), ids.data() + ids.size()); };
        new (self) Shortlist(model, tokens(always), tokens(translations));
      });

  nb::class_<Search>(m, "Search")
      .def(
          "__init__",
          [](Search* self, const Transformer& model, const Shortlist* shortlist,
             const nb::dict& options,
             int cores) { new (self) Search(model, shortlist, options_of(options), cores); },
          "model"_a, "shortlist"_a.none(), "options"_a, "cores"_a, nb::keep_alive<1, 2>(),
          nb::keep_alive<1, 3>())
      .def("add", &Search::add, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg() = std::vector<Reward>())
      .def("advance", &Search::advance, NoLock());
}
