"""The stage: mechanism, rules, policies, trace and checker."""
