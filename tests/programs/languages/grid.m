@interface My_Grid
@end

@implementation My_Grid
+ (void)make_one {}
- (void)moveTo:(int)x at:(int)y {}
@end

@implementation My_Grid (Drawing)
- (void)draw {}
@end

void _i_Other__plain(void) {}
