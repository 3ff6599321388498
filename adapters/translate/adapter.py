"""The base of the adapters whose requests follow a table of rules."""

from abc import abstractmethod
from typing import Generic

from adapters.contract.failures import Failure
from adapters.contract.options import CallOptions, Repair
from adapters.http.adapter import Edit, HttpAdapter, HttpSource, WireRequest
from adapters.translate.names import NameRestorer, new_names, with_names, with_unique_tools
from adapters.translate.rejected import without_rejected
from adapters.translate.repairs import find_repair
from adapters.translate.rules import R, RuleBook


class RuledAdapter(HttpAdapter, Generic[R]):
    rules: RuleBook[R]

    @abstractmethod
    def write_request(self, options: CallOptions, rules: R) -> WireRequest: ...

    def edit_for(self, options: CallOptions, rules: R) -> Edit | None:
        return None

    def most_output_tokens(self, provider: str, model: str) -> int:
        most = self.rules.of(model).max_output_tokens
        if most is None:
            return super().most_output_tokens(provider, model)
        return min(self.resolve_model(provider, model).max_tokens or most, most)

    def build_request(self, options: CallOptions) -> WireRequest:
        rules = self.rules.for_call(options)
        options = with_unique_tools(without_rejected(options))
        renamed = new_names(options, rules.tool_name_pattern)
        return self.write_request(with_names(options, renamed), rules)

    def find_repair(self, options: CallOptions, failure: Failure) -> Repair | None:
        own_limit = self.resolve_model(options.provider, options.model).max_tokens
        may_shrink = options.max_tokens in (None, own_limit)
        return find_repair(options, failure, self.rules.remedies, self.build_request, may_shrink)

    def chunk_source(self, options: CallOptions) -> HttpSource:
        rules = self.rules.for_call(options)
        renamed = new_names(options, rules.tool_name_pattern)
        edit = self.edit_for(options, rules)
        edits = [edit] if edit else []
        if renamed:
            edits.append(NameRestorer(renamed))
        # The decoder, too, knows the tools by the names that were sent.
        return HttpSource(self, with_names(options, renamed), edits)
