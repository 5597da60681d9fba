/* When a loop's measurements make a census due. Call these under the loop's lock, or at a safe
 * point. */
#ifndef WO_SCHEDULE_H
#define WO_SCHEDULE_H

#include "probe/trace/loops.h"

/* A census is for a loop that a person would call the step, not for each small one within it. */
bool wo_deserves_census(const wo_loop *loop);
/* That gauge has reached a new stair. */
void wo_schedule_for_stair(wo_thread *thread, wo_loop *loop, int gauge);
/* The loop has made a pass, and that has been measured. */
void wo_schedule_for_pass(wo_thread *thread, wo_loop *loop);
/* The loop has had a census: the next is further off. One is `complete` if it had another to
 * compare with, and neither failed. */
void wo_schedule_next_census(wo_loop *loop, long took_us, bool complete);

#endif
