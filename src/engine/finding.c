#include "engine/finding.h"

static const struct {
    const char *name;
    int precedence;
} kinds[] = {
#define DESCRIBE(name, text, precedence) {text, precedence},
    WO_KINDS(DESCRIBE)};

const char *wo_kind_name(wo_finding_kind kind) { return kinds[kind].name; }

int wo_precedence(wo_finding_kind kind) { return kinds[kind].precedence; }
