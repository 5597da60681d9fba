#include "sandbox/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/vec.h"
#include "sandbox/handlers.h"

/* From 424 on, all processors have the same numbers, which older headers lack. */
enum {
    FIRST_COMMON = 424,
    PIDFD_SEND_SIGNAL = 424,
    PIDFD_OPEN = 434,
    CLONE3 = 435,
    CLOSE_RANGE = 436,
    PIDFD_GETFD = 438,
    FACCESSAT2 = 439,
    EPOLL_PWAIT2 = 441,
    FUTEX_WAITV = 449,
};

#define AT .folder = 1, .path = 2
#define NO_FOLLOW .implied = AT_SYMLINK_NOFOLLOW

static const wo_rule rules[] = {
    {SYS_openat, wo_on_open, AT, .flags = 3},
    {SYS_newfstatat, wo_on_stat, AT, .buffer = 3, .flags = 4},
    {SYS_statx, wo_on_stat, AT, .flags = 3, .buffer = 5},
    {SYS_getdents64, wo_on_list, .folder = 1},
    {SYS_getcwd, wo_on_get_directory, .buffer = 1},
    {SYS_readlinkat, wo_on_read_link, AT, .buffer = 3},
    {SYS_faccessat, wo_on_look, AT},
    {FACCESSAT2, wo_on_look, AT, .flags = 4},
    {SYS_chdir, wo_on_look, .path = 1},
    {SYS_statfs, wo_on_look, .path = 1},
    {SYS_getxattr, wo_on_look, .path = 1},
    {SYS_lgetxattr, wo_on_look, .path = 1, NO_FOLLOW},
    {SYS_listxattr, wo_on_look, .path = 1},
    {SYS_llistxattr, wo_on_look, .path = 1, NO_FOLLOW},
    {SYS_inotify_add_watch, wo_on_look, .path = 2},
    {SYS_execve, wo_on_execute, .path = 1},
    {SYS_execveat, wo_on_look, AT, .flags = 5},
    {SYS_truncate, wo_on_truncate, .path = 1},
    {SYS_mkdirat, wo_on_make_directory, AT},
    {SYS_mknodat, wo_on_make, AT},
    {SYS_symlinkat, wo_on_make, .folder = 2, .path = 3},
    {SYS_unlinkat, wo_on_remove, AT, .flags = 3},
    {SYS_renameat, wo_on_rename, AT, .new_folder = 3, .new_path = 4},
    {SYS_renameat2, wo_on_rename, AT, .new_folder = 3, .new_path = 4, .flags = 5},
    {SYS_linkat, wo_on_link, AT, .new_folder = 3, .new_path = 4, .flags = 5},
    {SYS_fchmodat, wo_on_relabel, AT},
    {SYS_fchownat, wo_on_relabel, AT, .flags = 5},
    {SYS_fchmod, wo_on_relabel, .folder = 1},
    {SYS_fchown, wo_on_relabel, .folder = 1},
    {SYS_setxattr, wo_on_relabel, .path = 1},
    {SYS_lsetxattr, wo_on_relabel, .path = 1, NO_FOLLOW},
    {SYS_fsetxattr, wo_on_relabel, .folder = 1},
    {SYS_removexattr, wo_on_relabel, .path = 1},
    {SYS_lremovexattr, wo_on_relabel, .path = 1, NO_FOLLOW},
    {SYS_fremovexattr, wo_on_relabel, .folder = 1},
    {SYS_utimensat, wo_on_set_times, AT, .flags = 4},
    {SYS_bind, wo_on_address, .buffer = 2},
    {SYS_connect, wo_on_address, .buffer = 2},
    {SYS_sendto, wo_on_address, .buffer = 5},
    {SYS_mmap, wo_on_map, .flags = 4, .folder = 5},
    {SYS_pwrite64, wo_on_write_header, .folder = 1},
#ifdef __x86_64__
    {SYS_open, wo_on_open, .path = 1, .flags = 2},
    {SYS_creat, wo_on_open, .path = 1, .implied = O_WRONLY | O_CREAT | O_TRUNC},
    {SYS_stat, wo_on_stat, .path = 1, .buffer = 2},
    {SYS_lstat, wo_on_stat, .path = 1, .buffer = 2, NO_FOLLOW},
    {SYS_readlink, wo_on_read_link, .path = 1, .buffer = 2},
    {SYS_access, wo_on_look, .path = 1},
    {SYS_mkdir, wo_on_make_directory, .path = 1},
    {SYS_mknod, wo_on_make, .path = 1},
    {SYS_symlink, wo_on_make, .path = 2},
    {SYS_unlink, wo_on_remove, .path = 1},
    {SYS_rmdir, wo_on_remove, .path = 1, .implied = AT_REMOVEDIR},
    {SYS_rename, wo_on_rename, .path = 1, .new_path = 2},
    {SYS_link, wo_on_link, .path = 1, .new_path = 2},
    {SYS_chmod, wo_on_relabel, .path = 1},
    {SYS_chown, wo_on_relabel, .path = 1},
    {SYS_lchown, wo_on_relabel, .path = 1, NO_FOLLOW},
    {SYS_utime, wo_on_set_times, .path = 1},
    {SYS_utimes, wo_on_set_times, .path = 1},
    {SYS_futimesat, wo_on_set_times, AT},
#endif
};

/* These reach files in ways that no rule follows. So may any call from FIRST_COMMON on, such as
 * io_uring's, openat2() and those yet to come, unless it is known to be harmless. */
static const long refused[] = {
    SYS_open_by_handle_at, SYS_mount, SYS_umount2, SYS_chroot,
    SYS_pivot_root,        SYS_setns, SYS_acct,    SYS_swapon,
    SYS_quotactl,
#ifdef __x86_64__
    SYS_getdents,
#endif
};
static const long harmless[] = {PIDFD_SEND_SIGNAL, PIDFD_OPEN,   CLONE3,     CLOSE_RANGE,
                                PIDFD_GETFD,       EPOLL_PWAIT2, FUTEX_WAITV};

#ifdef __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif
#define REFUSE (SECCOMP_RET_ERRNO | ENOSYS)
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF(test, value, skip_if_so, skip_if_not) \
    BPF_JUMP(BPF_JMP | (test) | BPF_K, value, skip_if_so, skip_if_not)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

/* Frequent calls that need no stop, by their arguments. */
static const struct sock_filter shortcuts[] = {
    LOAD(arch),
    IF(BPF_JEQ, ARCHITECTURE, 1, 0),
    RETURN(REFUSE),
    /* fstat() */
    LOAD(nr),
    IF(BPF_JEQ, SYS_newfstatat, 0, 3),
    LOAD(args[3]),
    IF(BPF_JEQ, AT_EMPTY_PATH, 0, 1),
    RETURN(SECCOMP_RET_ALLOW),
    /* send() */
    LOAD(nr),
    IF(BPF_JEQ, SYS_sendto, 0, 3),
    LOAD(args[5]),
    IF(BPF_JEQ, 0, 0, 1),
    RETURN(SECCOMP_RET_ALLOW),
    /* A write past a file's header */
    LOAD(nr),
    IF(BPF_JEQ, SYS_pwrite64, 0, 3),
    LOAD(args[3]),
    IF(BPF_JGE, WO_HEADER_BYTES, 0, 1),
    RETURN(SECCOMP_RET_ALLOW),
    /* Any mapping but a shared and writable one of a file */
    LOAD(nr),
    IF(BPF_JEQ, SYS_mmap, 0, 6),
    LOAD(args[3]),
    IF(BPF_JSET, MAP_ANONYMOUS, 3, 0),
    IF(BPF_JSET, MAP_SHARED, 0, 2),
    LOAD(args[2]),
    IF(BPF_JSET, PROT_WRITE, 1, 0),
    RETURN(SECCOMP_RET_ALLOW),
    /* chattr changes a file through a descriptor that is open only for reading. */
    LOAD(nr),
    IF(BPF_JEQ, SYS_ioctl, 0, 4),
    LOAD(args[1]),
    IF(BPF_JEQ, FS_IOC_SETFLAGS, 1, 0),
    IF(BPF_JEQ, FS_IOC_FSSETXATTR, 0, 1),
    RETURN(SECCOMP_RET_ERRNO | EOPNOTSUPP),
    LOAD(nr),
};

typedef WO_VEC(struct sock_filter) program;

static void add_case(program *filter, int test, long number, uint32_t action) {
    WO_PUSH(*filter, (struct sock_filter)IF(test, number, 0, 1));
    WO_PUSH(*filter, (struct sock_filter)RETURN(action));
}

bool wo_install_filter(void) {
    program filter = {0};
    for (size_t i = 0; i < WO_COUNT(shortcuts); i++) WO_PUSH(filter, shortcuts[i]);
    for (size_t i = 0; i < WO_COUNT(rules); i++)
        add_case(&filter, BPF_JEQ, rules[i].number, SECCOMP_RET_TRACE);
    for (size_t i = 0; i < WO_COUNT(refused); i++) add_case(&filter, BPF_JEQ, refused[i], REFUSE);
    for (size_t i = 0; i < WO_COUNT(harmless); i++)
        add_case(&filter, BPF_JEQ, harmless[i], SECCOMP_RET_ALLOW);
    add_case(&filter, BPF_JGE, FIRST_COMMON, REFUSE);
    WO_PUSH(filter, (struct sock_filter)RETURN(SECCOMP_RET_ALLOW));
    /* Without the flag, some kernels slow the whole program down with a guard against Spectre. */
    bool installed = !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
                     !syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                              &(struct sock_fprog){filter.len, filter.at});
    WO_FREE(filter);
    return installed;
}

void wo_apply_rule(wo_call *call) {
    for (const wo_rule *rule = rules; rule < rules + WO_COUNT(rules); rule++) {
        if (rule->number != call->number) continue;
        int error = rule->handle(call, rule);
        if (error) wo_call_answer(call, error);
        return;
    }
    wo_call_answer(call, -ENOSYS);
}
