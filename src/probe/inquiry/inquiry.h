/* Takes a census, compares it with the loop's last one, and watches what it finds. Needs the GIL
 * and wo_guarded(). */
#ifndef WO_INQUIRY_H
#define WO_INQUIRY_H

#include "probe/census/question.h"
#include "probe/trace/loops.h"

/* `reason` is a WO_FOR_. `loop` may be NULL for those that compare nothing. */
void wo_inquire(wo_loop *loop, int reason);
/* An inventory that the program asked for. */
void wo_inquire_about(const wo_question *question);
void wo_inquiries_clear(void);

#endif
