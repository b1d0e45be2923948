/* All of bina's public C API. doc/c.md is the guide to it. */
#ifndef BINA_H
#define BINA_H

#include <bina/binary.h>
#include <bina/events.h>
#include <bina/flow.h>
#include <bina/insn.h>
#include <bina/patch.h>
#include <bina/plugin.h>
#include <bina/run.h>
#include <bina/sample.h>
#include <bina/source.h>
#include <bina/text.h>

#endif
