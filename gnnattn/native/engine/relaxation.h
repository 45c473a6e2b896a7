// The FF heuristic (Hoffmann and Nebel, 2001) on additive costs, and the first actions of a relaxed plan for a goal.
#pragma once

#include "additive_costs.h"
#include "links.h"

namespace engine {

class Relaxation {
 public:
  static constexpr Id kUnreached = AdditiveCosts::kUnreached;
  static constexpr Id kUnit = 16;  // The weight of an action of the usual cost. A bridge weighs 1.

  // A goal is named by its place among the distinct facts of `given.goal`. An action's weight is in part the same for
  // all, and for `cost_share` its cost over the mean, much as LAMA adds one to costs (Richter and Westphal, 2010).
  // Costs are those in the state `start`.
  Relaxation(Engine& engine, Id start, Operators given, double cost_share, Watch& watch)
      : engine_(engine),
        operators_(std::move(given)),
        num_atoms_(engine.atoms().size()),
        facts_(keep_relevant(operators_, watch)),
        num_goals_(static_cast<Id>(operators_.goal.size())),
        achievers_(operators_.effects.transposed(size())),
        numbers_(operators_.num_facts, kNone),
        test_of_(size(), kNone),
        weights_(first_weights(start, cost_share, watch)),
        undoing_(facts_.size()),
        planned_(facts_.size()) {
    for (Id fact = 0; fact < size(); ++fact) {
      numbers_[facts_[fact]] = fact;
      truth_without_atoms_.push_back(facts_[fact] % 2 && facts_[fact] < 2 * num_atoms_);
    }
    for (size_t i = 0; i < operators_.tests.size(); ++i) test_of_[operators_.tests[i].fact] = static_cast<Id>(i);
    const Lists users = operators_.preconditions.transposed(size());
    order_causally(users, watch);
    costs_ = AdditiveCosts(operators_, users, weights_, watch);
    find_refills(watch);
  }

  Relaxation(const Relaxation&) = delete;

  Id size() const { return static_cast<Id>(facts_.size()); }
  Id num_goals() const { return num_goals_; }
  size_t num_operators() const { return operators_.actions.size(); }
  double cost(Id goal) const { return static_cast<double>(costs_.of(goal)) / kUnit; }

  // Sets the costs from this state, with kUndoing more for an action that undoes a goal, if any may. Returns the weight
  // of a relaxed plan, in actions. With `goals_only`, it leaves out the facts that are dearer than every goal.
  // No operator may threaten the link that is `kept`.
  double evaluate(Id state, bool may_undo, bool goals_only, Watch& watch, std::optional<Link> kept = {}) {
    enter(state, watch);
    const auto weigh = [&](Id op, Lists::Range effects) {
      if (is_barred(op) || (kept && links_.threatens(op, *kept))) return kUnreached;
      if (!undo_a_goal(effects)) return weights_[op];
      return may_undo ? weights_[op] + kUndoing : kUnreached;
    };
    costs_.run(truth_, goals_only ? num_goals_ : size(), weigh, watch);
    return plan_for_the_goals();
  }

  void enter(Id state, Watch& watch) {
    const std::pair<Id, Key> wanted{state, engine_.states().key(state)};
    if (entered_ == wanted) return;
    entered_.first = kNone;
    truth_ = truth_without_atoms_;
    const auto hold = [&](Id atom) {
      if (atom >= num_atoms_) return;
      for (bool positive : {true, false}) {
        if (const Id fact = numbers_[fact_of(atom, positive)]; fact != kNone) truth_[fact] = positive;
      }
    };
    if (engine_.has_rules()) {
      engine_.enter(state, watch, kForGoal);
      for (Id atom : engine_.world.fluents.held()) hold(atom);
    } else {
      engine_.load(state);
      engine_.states().atoms(state).for_each(hold);
    }
    for (const Operators::Tested& tested : operators_.tests) enter_test(tested);
    for (Id fact : operators_.failures) {
      for (Id op : achievers_[fact]) truth_[fact] |= truth_[*operators_.preconditions[op].begin()];
    }
    for (Id goal = 0; goal < num_goals_; ++goal) undoing_[numbers_[opposite(facts_[goal])]] = truth_[goal];
    entered_ = wanted;
  }

  bool holds(Id goal) const { return truth_[goal]; }

  // Regresses from a false goal through the cheapest achievers, and appends the actions that apply in `state`, which
  // must be entered, where that ends. The costs may be those of an earlier state: where they lead nowhere, nothing is
  // appended. Returns whether the actions are ones that bring numeric subgoals nearer.
  //
  // `subgoals` starts with the goal, and gets the facts that the regression passes. If it has more at first, the
  // regression goes on from the last one before any that holds, and so stays with a subgoal until that is achieved.
  //
  // `with_links` first brings a thing to where an operator moves it from, and notes threats to its stay there.
  bool first_steps(Id state, std::vector<Id>& subgoals, bool refills, bool with_links, std::vector<int64_t>& actions,
                   Watch& watch) {
    links_.begin_regression();
    const auto is_true = [&](Id fact) { return truth_[fact]; };
    subgoals.erase(std::find_if(subgoals.begin(), subgoals.end(), is_true), subgoals.end());
    const size_t before = actions.size();
    for (int64_t bound = int64_t{AdditiveCosts::kDearest} + 1; !subgoals.empty();) {
      const Id fact = subgoals.back();
      if (is_test(fact) && add_nearer_steps(state, subgoals, {fact}, actions, watch)) return true;
      const auto [best, missing] = add_cheapest_achievers(subgoals, bound, actions, watch);
      const Id source = with_links && best != kNone ? links_.source_of(best, fact) : kNone;
      if (best != kNone) links_.check(best);
      if (source != kNone && truth_[source]) links_.add({source, best});
      if (actions.size() > before && refills) add_refills(best, actions, watch);
      if (actions.size() > before || !missing) return false;
      bound = missing;
      Id urgent = kNone;
      std::vector<Id> tests;
      for (Id need : operators_.preconditions[best]) {
        if (!truth_[need] && (urgent == kNone || urgency(need) > urgency(urgent))) urgent = need;
        if (is_test(need)) tests.push_back(need);
      }
      if (source != kNone && !truth_[source]) urgent = source;
      subgoals.push_back(urgent);
      const bool is_joint = tests.size() > 1 && is_test(urgent);
      if (is_joint && add_nearer_steps(state, subgoals, tests, actions, watch)) return true;
    }
    return false;
  }

  bool has_threat() const { return links_.threatened().has_value(); }

  // Sets the costs again, with the threatened link kept. Returns whether its operator is then still in reach.
  bool protect(Id state, Watch& watch) {
    const Link link = links_.threatened().value();
    evaluate(state, true, false, watch, link);
    const Lists::Range needs = operators_.preconditions[link.op];
    return std::none_of(needs.begin(), needs.end(), [&](Id need) { return costs_.of(need) == kUnreached; });
  }

  // Makes that operator the last resort of all later relaxed plans. Returns whether it was not so before.
  bool avoid() {
    Id& weight = weights_[links_.threatened().value().op];
    return std::exchange(weight, std::max(weight, kLastResort)) < kLastResort;
  }

 private:
  static constexpr Id kLastResort = 1 << 20, kUndoing = 30 * kUnit;

  std::vector<Id> first_weights(Id start, double cost_share, Watch& watch) const {
    std::vector<double> costs;
    for (Id action : operators_.actions) costs.push_back(action == kNone ? 0 : engine_.cost(start, action, watch));
    const double total = std::accumulate(costs.begin(), costs.end(), 0.0);
    const double count = operators_.size() - std::count(operators_.actions.begin(), operators_.actions.end(), kNone);
    std::vector<Id> weights;
    for (Id op = 0; op < operators_.size(); ++op) {
      const double relative = total > 0 && std::isfinite(total) ? costs[op] * count / total : 1;
      weights.push_back(operators_.actions[op] == kNone ? 1 : weight_of(1 + cost_share * (relative - 1)));
    }
    return weights;
  }

  // Marks the facts of a relaxed plan, and returns its weight in actions.
  double plan_for_the_goals() {
    std::vector<Id> open(num_goals_), plan;
    std::iota(open.begin(), open.end(), 0);
    planned_.assign(facts_.size(), false);
    while (!open.empty()) {
      const Id fact = open.back(), op = costs_.supporter(fact);
      open.pop_back();
      if (std::exchange(planned_[fact], true)) continue;
      if (costs_.of(fact) == kUnreached) return INFINITY;
      if (op == kNone) continue;
      plan.push_back(op);
      open.insert(open.end(), operators_.preconditions[op].begin(), operators_.preconditions[op].end());
    }
    std::sort(plan.begin(), plan.end());
    plan.erase(std::unique(plan.begin(), plan.end()), plan.end());
    double length = 0;
    for (Id op : plan) length += weights_[op];
    return length / kUnit;
  }

  bool is_test(Id fact) const { return test_of_[fact] != kNone; }

  // Finds the cheapest achiever of the last subgoal whose false preconditions cost less than `bound`, and returns it
  // with that cost. Of equally cheap ones, it takes those that add the most facts of the relaxed plan, and appends
  // those of them that apply.
  std::pair<Id, int64_t> add_cheapest_achievers(const std::vector<Id>& subgoals, int64_t bound,
                                                std::vector<int64_t>& actions, Watch& watch) const {
    const size_t before = actions.size();
    std::pair<Id, int64_t> best{kNone, 0};
    std::pair<int64_t, Id> least{std::numeric_limits<int64_t>::max(), 0};
    for (Id op : achievers_[subgoals.back()]) {
      int64_t missing = 0;
      for (Id need : operators_.preconditions[op])
        missing += truth_[need] ? 0 : costs_.of(need) ? costs_.of(need) : kUnit;
      if (missing >= bound || missing + weights_[op] > least.first || is_barred(op)) continue;
      std::pair<int64_t, Id> rank{missing + weights_[op], 0};
      for (Id effect : operators_.effects[op]) rank.second -= planned_[effect] && !truth_[effect];
      if (undo_a_goal(operators_.effects[op]) || uses_up_a_subgoal(op, subgoals)) rank.first += kUndoing;
      if (rank < least) {
        least = rank;
        best = {op, missing};
        actions.resize(before);
      }
      if (rank == least && !missing && operators_.actions[op] != kNone) actions.push_back(operators_.actions[op]);
    }
    watch.tick(1 + achievers_[subgoals.back()].size());
    return best;
  }

  // Whether an operator needs some of a stock that an earlier subgoal is to raise.
  bool uses_up_a_subgoal(Id op, const std::vector<Id>& subgoals) const {
    for (Id need : operators_.preconditions[op]) {
      if (!is_test(need)) continue;
      const auto changes = refilling_changes_.find(need);
      if (changes == refilling_changes_.end()) continue;
      const auto earlier = subgoals.end() - 1;
      if (std::find_first_of(subgoals.begin(), earlier, changes->second.begin(), changes->second.end()) != earlier) {
        return true;
      }
    }
    return false;
  }

  // How far some tests are from holding in a state, in sum.
  double gap(Id state, const std::vector<Id>& tests) {
    constexpr double kLeast = 1e-3;  // A strict comparison of equal numbers is false too.
    engine_.load(state);
    double total = 0;
    for (Id fact : tests) {
      const GroundTest& test = operators_.tests[test_of_[fact]].test;
      const Comparison comparison = test.compare(engine_.world.values, stack_);
      if (comparison.holds() != test.positive) total += kLeast + std::abs(comparison.difference.to_double());
    }
    return total;
  }

  // Appends the actions after which `tests` and the tests among the subgoals are nearer to holding, in sum. Their real
  // successors are measured, so an amount may depend on the state, and a step may help one test and hurt another.
  bool add_nearer_steps(Id state, const std::vector<Id>& subgoals, std::vector<Id> tests, std::vector<int64_t>& actions,
                        Watch& watch) {
    std::vector<Id> candidates;
    for (Id fact : tests) {
      if (truth_[fact]) continue;
      for (const Operators::Push& push : operators_.tests[test_of_[fact]].pushes) {
        if (is_barred(push.op)) continue;
        const Lists::Range changing = achievers_[*operators_.preconditions[push.op].begin()];
        watch.tick(changing.size());
        std::copy_if(changing.begin(), changing.end(), std::back_inserter(candidates),
                     [&](Id op) { return applies(op) && !undo_a_goal(operators_.effects[op]); });
      }
    }
    if (candidates.empty()) return false;
    std::sort(candidates.begin(), candidates.end());
    candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
    std::copy_if(subgoals.begin(), subgoals.end() - 1, std::back_inserter(tests), [&](Id f) { return is_test(f); });
    const double now = gap(state, tests);
    const size_t before = actions.size();
    for (Id op : candidates) {
      const Id action = operators_.actions[op];
      if (!engine_.is_applicable(state, action, watch)) continue;
      if (gap(engine_.successor(state, action, watch), tests) < now) actions.push_back(action);
    }
    return actions.size() > before;
  }

  bool applies(Id op) const {
    const Lists::Range needs = operators_.preconditions[op];
    return std::all_of(needs.begin(), needs.end(), [&](Id fact) { return truth_[fact]; });
  }

  static Id weight_of(double actions) { return static_cast<Id>(std::clamp(std::round(kUnit * actions), 1.0, 1e8)); }
  bool is_barred(Id op) const { return weights_[op] == kUnreached; }

  // A push weighs as much as the repeats of its action, and is barred if it goes the wrong way.
  void enter_test(const Operators::Tested& tested) {
    const Comparison comparison = tested.test.compare(engine_.world.values, stack_);
    if ((truth_[tested.fact] = comparison.holds() == tested.test.positive)) return;
    const int wanted = tested.test.wanted_change(comparison.difference);
    const double distance = std::abs(comparison.difference.to_double());
    for (const Operators::Push& push : tested.pushes) {
      const double repeats = std::ceil(distance / push.rate) - 1;
      weights_[push.op] = weight_of(std::isfinite(repeats) ? repeats : 0);
      if (wanted * push.direction < 0) weights_[push.op] = kUnreached;
    }
  }

  bool changes_atoms(Id op) const {
    if (operators_.actions[op] == kNone) return false;
    const Schema& schema = engine_.schema_of(operators_.actions[op]);
    return !(schema.always.adds.empty() && schema.always.deletes.empty() && schema.conditional.empty());
  }

  // A test's refills are the operators that push it further from failing, and change no atom.
  void find_refills(Watch& watch) {
    for (const Operators::Tested& tested : operators_.tests) {
      for (const Operators::Push& push : tested.pushes) {
        if (push.direction * tested.test.wanted_change(Number(0)) <= 0) continue;
        const Id change = *operators_.preconditions[push.op].begin();
        refilling_changes_[tested.fact].push_back(change);
        if (!refills_.try_emplace(change).second) continue;
        watch.tick(achievers_[change].size());
        for (Id op : achievers_[change]) {
          if (!changes_atoms(op)) refills_[change].push_back(op);
        }
      }
    }
  }

  // A relaxed plan uses nothing up, so it would never stop to refill. That choice is left to the caller.
  void add_refills(Id op, std::vector<int64_t>& actions, Watch& watch) const {
    for (Id need : operators_.preconditions[op]) {
      const auto changes = refilling_changes_.find(need);
      if (changes == refilling_changes_.end()) continue;
      for (Id change : changes->second) {
        watch.tick(refills_.at(change).size());
        for (Id refill : refills_.at(change)) {
          if (applies(refill)) actions.push_back(operators_.actions[refill]);
        }
      }
    }
  }

  bool undo_a_goal(Lists::Range effects) const {
    return std::any_of(effects.begin(), effects.end(), [&](Id fact) { return undoing_[fact]; });
  }

  // Loading a parcel moves its truck, and not the reverse, so the parcel comes first.
  std::pair<Id, Id> urgency(Id fact) const { return {levels_[fact], costs_.of(fact)}; }

  // Kosaraju's algorithm on the graph from preconditions through operators to effects. A fact's level is the place of
  // its component in a topological order. What an action does to numbers in passing would join all components in one.
  void order_causally(const Lists& users, Watch& watch) {
    const Id count = size() + operators_.preconditions.size();  // Facts, and then operators.
    std::vector<Id> finished, marks(count, kNone);
    std::vector<std::pair<Id, Id>> stack;
    const auto is_in_passing = [&](Id fact, Id op) { return facts_[fact] >= 2 * num_atoms_ && changes_atoms(op); };
    const auto visit = [&](Id root, Id mark, const Lists& of_facts, const Lists& of_operators) {
      if (marks[root] != kNone) return;
      for (marks[root] = mark, stack.emplace_back(root, 0); !stack.empty(); watch.tick()) {
        auto& [node, done] = stack.back();
        const Lists::Range edges = node < size() ? of_facts[node] : of_operators[node - size()];
        if (done == edges.size()) {
          finished.push_back(node), stack.pop_back();
        } else if (const Id next = edges.first[done++] + (node < size() ? size() : 0); marks[next] == kNone) {
          const Id fact = std::min(node, next), op = std::max(node, next) - size();
          const bool is_effect = (node < size()) == (&of_facts == &achievers_);
          if (!(is_effect && is_in_passing(fact, op))) marks[next] = mark, stack.emplace_back(next, 0);
        }
      }
    };
    for (Id fact = 0; fact < size(); ++fact) visit(fact, 0, users, operators_.effects);
    const std::vector<Id> order(finished.rbegin(), finished.rend());
    marks.assign(count, kNone);
    for (size_t i = 0; i < order.size(); ++i) visit(order[i], static_cast<Id>(i), achievers_, operators_.preconditions);
    levels_.assign(marks.begin(), marks.begin() + size());
  }

  Engine& engine_;
  Operators operators_;
  const Id num_atoms_;
  const std::vector<Id> facts_;  // As `fact_of` gives them.
  const Id num_goals_;
  const Lists achievers_;
  Links links_{engine_, operators_, facts_, num_atoms_};
  std::vector<Id> numbers_, test_of_, levels_, weights_;
  std::vector<char> undoing_;  // The facts that are the opposite of a goal that holds.
  std::vector<char> planned_, truth_, truth_without_atoms_;
  AdditiveCosts costs_;
  std::vector<Number> stack_;
  std::pair<Id, Key> entered_{kNone, 0};  // With its key, since the number of a forgotten state goes to another.
  std::map<Id, std::vector<Id>> refilling_changes_, refills_;  // By a test's fact, and by the fact of a change.
};

}  // namespace engine
